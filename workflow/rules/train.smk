# Only a marker is declared, because Snakemake deletes a job's outputs.
rule train:
    output:
        "{stored}/done",
    log:
        "{stored}/train.log",
    conda:
        SEEDBED.conda
    threads: SEEDBED.threads
    resources:
        **SEEDBED.resources(),
    params:
        command=SEEDBED.command("train", heavy=True),
    shell:
        "{params.command} --log={log:q} -- {wildcards.stored:q}"


rule evaluate:
    input:
        ancient(SEEDBED.trained_marker),
        requests=ancient(f"{SEEDBED.work}/runs/{{run}}/requests.json"),
    output:
        f"{SEEDBED.work}/runs/{{run}}/evaluation.json",
    log:
        f"{SEEDBED.out}/logs/{{run}}/evaluate.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("evaluate"),
    shell:
        "{params.command} --log={log:q} -- {input.requests:q}"
