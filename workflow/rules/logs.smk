# Here and in evaluate, a changed plan deletes the output. Times would only make a copied folder need its store.
rule merge_events:
    input:
        ancient(SEEDBED.trained_marker),
        source=ancient(f"{SEEDBED.work}/runs/{{run}}/source.json"),
    output:
        f"{SEEDBED.out}/runs/{{run}}/{SEEDBED.events_file}",
        f"{SEEDBED.out}/runs/{{run}}/run.json",
        f"{SEEDBED.work}/runs/{{run}}/points.npz",
        f"{SEEDBED.work}/runs/{{run}}/episodes.json",
    log:
        f"{SEEDBED.out}/logs/{{run}}/merge_events.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("merge_events"),
    shell:
        "{params.command} --log={log:q} -- {input.source:q}"


rule export_csv:
    input:
        f"{SEEDBED.work}/runs/{{run}}/points.npz",
        f"{SEEDBED.work}/runs/{{run}}/episodes.json",
        source=f"{SEEDBED.work}/runs/{{run}}/source.json",
    output:
        [f"{SEEDBED.out}/runs/{{run}}/{name}" for name in SEEDBED.run_csvs],
    log:
        f"{SEEDBED.out}/logs/{{run}}/export_csv.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("export_csv"),
    shell:
        "{params.command} --log={log:q} -- {input.source:q}"


# Only a marker is declared, because Snakemake would delete all the runs' files when one run fails.
rule merge_and_export:
    input:
        ancient(SEEDBED.batch_sources),
    output:
        temp(touch(f"{SEEDBED.work}/batches/{{batch}}.done")),
    log:
        f"{SEEDBED.out}/logs/batches/{{batch}}.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("merge_and_export"),
    shell:
        "{params.command} --log={log:q} -- {input:q}"
