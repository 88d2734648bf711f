rule imported_files:
    """The files of `imports` that your own rules make. A command brings them up to date before it plans its runs."""
    input:
        lambda wildcards: sorted(SEEDBED.source_rules.files),
    localrule: True


rule merge_events:
    """Merges a run's event files, one for each time that it was started, into one. An imported run is read here.

    It also copies the models beside it, and keeps the merged points at full precision in .work/ for the next rules.
    """
    input:
        trained=trained_run,
        publisher=publisher_of_run,
        plan=plan_for(MergeEvents),
    output:
        events=update(f"{SEEDBED.results}/runs/{{run}}/events.out.tfevents.merged"),
        record=update(f"{SEEDBED.results}/runs/{{run}}/run.json"),
    log:
        f"{SEEDBED.results}/logs/{{run}}/merge_events.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(MergeEvents),
        settings=settings_for(MergeEvents),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule export_csv:
    """Exports a run's merged logs as CSV: by point, by step, by training episode and by evaluation episode."""
    input:
        events=rules.merge_events.output.events,
        plan=plan_for(ExportCsv),
    output:
        scalars=update(f"{SEEDBED.results}/runs/{{run}}/scalars.csv"),
        progress=update(f"{SEEDBED.results}/runs/{{run}}/progress.csv"),
        episodes=update(f"{SEEDBED.results}/runs/{{run}}/episodes.csv"),
        evaluations=update(f"{SEEDBED.results}/runs/{{run}}/evaluations.csv"),
    log:
        f"{SEEDBED.results}/logs/{{run}}/export_csv.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(ExportCsv),
        settings=settings_for(ExportCsv),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule publish_batch:
    """Does the work of merge_events, export_csv and evaluate for up to 50 runs, since a job for each would cost more.

    It takes runs that need no training if there are eight or more, and all runs of a study of 200 or more.
    """
    input:
        trained=trained_runs_of_batch,
        plan=plan_for(PublishBatch),
    output:
        "{job}.publish_batch",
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
        command=command_for(PublishBatch),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule model_file:
    """Lets your own rule ask for a run's model. merge_events writes it, but cannot declare what only some runs have."""
    input:
        rules.merge_events.output.record,
    output:
        update(f"{SEEDBED.results}/runs/{{run}}/{{model}}"),
    wildcard_constraints:
        model=one_of(runners_file_names()),
    localrule: True
