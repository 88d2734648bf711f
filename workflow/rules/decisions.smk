rule decide:
    input:
        SEEDBED.needs("decide"),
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
        command=SEEDBED.command("decide"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule train_slot:
    input:
        SEEDBED.needs("train_slot"),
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
        command=SEEDBED.command("train_slot"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule publish_slot:
    input:
        SEEDBED.needs("publish_slot"),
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
        command=SEEDBED.command("publish_slot"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"
