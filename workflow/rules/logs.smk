# Only stamps are declared, because Snakemake deletes a job's outputs, and a run's folder may be the last copy.
rule merge_events:
    input:
        SEEDBED.needs("merge_events"),
    output:
        SEEDBED.stamp("merge_events", "run"),
    log:
        SEEDBED.log("merge_events", "run"),
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("merge_events"),
        job=SEEDBED.job_input("merge_events"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule export_csv:
    input:
        SEEDBED.needs("export_csv"),
    output:
        SEEDBED.stamp("export_csv", "run"),
    log:
        SEEDBED.log("export_csv", "run"),
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("export_csv"),
        job=SEEDBED.job_input("export_csv"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule merge_and_export:
    input:
        SEEDBED.needs("merge_and_export"),
    output:
        "{job}.merge_and_export",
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
        command=SEEDBED.command("merge_and_export"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"
