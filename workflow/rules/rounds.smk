# Some runs are known only after others have ended: a search's trials, the seeds that `decide` adds, a game's members,
# and agents that are tuned or start from another. Each has a slot. Slots come in rounds, with a decision before each.


checkpoint decide:
    """Reads the rounds so far, and records in the store which runs fill the next round's slots."""
    input:
        decision=awaited_by(jobs.Decide, jobs.Decide),
        slots=awaited_by(jobs.Decide, jobs.TrainSlot),
        payoffs=awaited_by(jobs.Decide, jobs.PlayPayoffs),
        runs=published_runs(jobs.Decide),
        plan=plan_for(jobs.Decide),
    output:
        "{job}.decide",
    log:
        "{job}.log",
    wildcard_constraints:
        job=DIGEST,
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=script(jobs.Decide),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule train_slot:
    """Trains the run in a slot, as `train` does."""
    input:
        decisions=awaited_by(jobs.TrainSlot, jobs.Decide),
        starts_from=published_runs(jobs.TrainSlot),
        plan=plan_for(jobs.TrainSlot),
    output:
        "{job}.train_slot",
    log:
        "{job}.log",
    wildcard_constraints:
        job=DIGEST,
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("train_slot")
    resources:
        **SEEDBED.resources.of("train_slot"),
    params:
        command=script(jobs.TrainSlot),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule publish_slot:
    """Does the work of merge_events, export_csv and evaluate for a slot whose run belongs in the tables."""
    input:
        decision=awaited_by(jobs.PublishSlot, jobs.Decide),
        trained=awaited_by(jobs.PublishSlot, jobs.TrainSlot),
        starts_from=published_runs(jobs.PublishSlot),
        plan=plan_for(jobs.PublishSlot),
    output:
        "{job}.publish_slot",
    log:
        "{job}.log",
    wildcard_constraints:
        job=DIGEST,
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=script(jobs.PublishSlot),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule play_payoffs:
    """Plays half of the pairs of a game's members that first meet after a round, and stores their payoffs."""
    input:
        decision=awaited_by(jobs.PlayPayoffs, jobs.Decide),
        members=awaited_by(jobs.PlayPayoffs, jobs.TrainSlot),
        plan=plan_for(jobs.PlayPayoffs),
    output:
        "{job}.play_payoffs",
    log:
        "{job}.log",
    wildcard_constraints:
        job=DIGEST,
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("play_payoffs")
    resources:
        **SEEDBED.resources.of("play_payoffs"),
    params:
        command=script(jobs.PlayPayoffs),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule export_game:
    """Writes a game's tables, and beside them its members' models and each role's merged logs."""
    input:
        decisions=awaited_by(jobs.ExportGame, jobs.Decide),
        members=awaited_by(jobs.ExportGame, jobs.TrainSlot),
        payoffs=awaited_by(jobs.ExportGame, jobs.PlayPayoffs),
        plan=plan_for(jobs.ExportGame),
    output:
        record=update(f"{GAME}/game.json"),
        payoff=update(f"{GAME}/payoff.csv"),
        mixtures=update(f"{GAME}/mixtures.csv"),
        rounds=update(f"{GAME}/rounds.csv"),
    log:
        f"{RESULTS}/logs/{{game}}/export_game.log",
    wildcard_constraints:
        game="[^/]+/seed-[0-9]+",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=script(jobs.ExportGame),
        settings=settings(jobs.ExportGame),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
