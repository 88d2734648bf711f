# With `update`, Snakemake leaves an output in place for its job, which deletes only what Seedbed wrote.


rule resolve_config:
    input:
        SEEDBED.needs("resolve_config"),
    output:
        SEEDBED.stamp("resolve_config"),
    log:
        SEEDBED.log("resolve_config"),
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("resolve_config"),
        job=SEEDBED.job_input("resolve_config"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule aggregate:
    input:
        SEEDBED.needs("aggregate"),
    output:
        SEEDBED.stamp("aggregate"),
        [report(update(table), category="Tables") for table in SEEDBED.tables],
        [update(table) for table in [*SEEDBED.headlines, *SEEDBED.further_tables]],
    log:
        SEEDBED.log("aggregate"),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("aggregate"),
        job=SEEDBED.job_input("aggregate"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule plot:
    input:
        SEEDBED.needs("plot"),
    output:
        SEEDBED.stamp("plot"),
        report(
            directory(SEEDBED.pattern(SEEDBED.layout.previews)),
            patterns=["{place}/{figure}.png"],
            category="Figures",
        ),
    log:
        SEEDBED.log("plot"),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    threads: SEEDBED.plot_threads
    params:
        command=SEEDBED.command("plot"),
        job=SEEDBED.job_input("plot"),
    shell:
        "{params.command} --log={log:q} --processes={threads} -- {params.job:q}"


rule paper_parts:
    input:
        SEEDBED.needs("paper_parts"),
    output:
        SEEDBED.stamp("paper_parts"),
    log:
        SEEDBED.log("paper_parts"),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("paper_parts"),
        job=SEEDBED.job_input("paper_parts"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule video:
    input:
        SEEDBED.needs("video"),
    output:
        SEEDBED.stamp("video"),
    log:
        SEEDBED.log("video"),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("video"),
        job=SEEDBED.job_input("video"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"


rule report:
    input:
        SEEDBED.needs("report"),
        SEEDBED.writer_of_config,
    output:
        SEEDBED.stamp("report"),
        update(SEEDBED.pattern(SEEDBED.layout.report)),
    log:
        SEEDBED.log("report"),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("report"),
        job=SEEDBED.job_input("report"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"
