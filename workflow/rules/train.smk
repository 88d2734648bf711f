rule train:
    """Trains one run: an agent on an env with one seed. It goes on from the run's newest checkpoint.

    The models, checkpoints and event files go to the run's folder in the store. Only a marker is declared, since
    Snakemake would delete the others when the job is stopped.
    """
    input:
        plan=plan_for_training,
    output:
        "{stored}/done",
    log:
        "{stored}/train.log",
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("train")
    resources:
        **SEEDBED.resources.of("train"),
    params:
        command=SEEDBED.command("train"),
        settings=training_settings,
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule evaluate:
    """Scores a trained run by its final evaluation and its env's tests. It plays only what no job has played yet."""
    input:
        trained=trained_run,
        publisher=publisher_of_run,
        plan=plan_for(Evaluate),
    output:
        scores=update(f"{SEEDBED.results}/.work/runs/{{run}}/scores.json"),
    log:
        f"{SEEDBED.results}/logs/{{run}}/evaluate.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(Evaluate),
        settings=settings_for(Evaluate),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
