# Only a marker is declared, because Snakemake deletes a job's outputs.
rule train:
    output:
        SEEDBED.trained_marker,
    log:
        SEEDBED.train_log,
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("train")
    resources:
        **SEEDBED.resources.of("train"),
    params:
        command=SEEDBED.command("train"),
        job=SEEDBED.train_input,
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule evaluate:
    input:
        SEEDBED.needs("evaluate"),
    output:
        SEEDBED.stamp("evaluate", "run"),
    log:
        SEEDBED.log("evaluate", "run"),
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("evaluate"),
        job=SEEDBED.job_input("evaluate"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"
