# Some runs are known only after others have ended: a search's trials, the seeds that `decide` adds, a game's members,
# and agents that are tuned or start from another. Each has a slot. Slots come in rounds, with a decision before each.
# A {job} is the path of the job's settings in .work/jobs/, which their digest names.


checkpoint decide:
    """Reads the rounds so far, and records in the store which runs fill the next round's slots."""
    input:
        decision=outputs_of(Decide, before=Decide),
        slots=outputs_of(TrainSlot, before=Decide),
        payoffs=outputs_of(PlayPayoffs, before=Decide),
        runs=published_runs(before=Decide),
        plan=plan_for(Decide),
    output:
        "{job}.decide",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(Decide),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule train_slot:
    """Trains the run in a slot, as `train` does."""
    input:
        decisions=outputs_of(Decide, before=TrainSlot),
        starts_from=published_runs(before=TrainSlot),
        plan=plan_for(TrainSlot),
    output:
        "{job}.train_slot",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("train_slot")
    resources:
        **SEEDBED.resources.of("train_slot"),
    params:
        command=command_for(TrainSlot),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule publish_slot:
    """Does the work of merge_events, export_csv and evaluate for a slot whose run belongs in the tables."""
    input:
        decision=outputs_of(Decide, before=PublishSlot),
        trained=outputs_of(TrainSlot, before=PublishSlot),
        starts_from=published_runs(before=PublishSlot),
        plan=plan_for(PublishSlot),
    output:
        "{job}.publish_slot",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(PublishSlot),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule play_payoffs:
    """Plays half of the pairs of a game's members that first meet after a round, and stores their payoffs."""
    input:
        decision=outputs_of(Decide, before=PlayPayoffs),
        members=outputs_of(TrainSlot, before=PlayPayoffs),
        plan=plan_for(PlayPayoffs),
    output:
        "{job}.play_payoffs",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("play_payoffs")
    resources:
        **SEEDBED.resources.of("play_payoffs"),
    params:
        command=command_for(PlayPayoffs),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule export_game:
    """Writes a game's tables, and beside them its members' models and each role's merged logs."""
    input:
        decisions=outputs_of(Decide, before=ExportGame),
        members=outputs_of(TrainSlot, before=ExportGame),
        payoffs=outputs_of(PlayPayoffs, before=ExportGame),
        plan=plan_for(ExportGame),
    output:
        record=update(f"{SEEDBED.results}/games/{{game}}/game.json"),
        payoff=update(f"{SEEDBED.results}/games/{{game}}/payoff.csv"),
        mixtures=update(f"{SEEDBED.results}/games/{{game}}/mixtures.csv"),
        rounds=update(f"{SEEDBED.results}/games/{{game}}/rounds.csv"),
    log:
        f"{SEEDBED.results}/logs/{{game}}/export_game.log",
    wildcard_constraints:
        game="[^/]+/seed-[0-9]+",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(ExportGame),
        settings=settings_for(ExportGame),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
