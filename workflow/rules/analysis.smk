rule aggregate:
    input:
        SEEDBED.finished_runs,
        plan=f"{SEEDBED.work}/plan.json",
    output:
        [report(f"{SEEDBED.out}/tables/{name}.csv", category="Tables") for name in SEEDBED.tables],
        f"{SEEDBED.work}/findings.pkl",
    log:
        f"{SEEDBED.out}/logs/aggregate.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("aggregate"),
    shell:
        "{params.command} --log={log:q} -- {input.plan:q}"


rule plot:
    input:
        f"{SEEDBED.work}/findings.pkl",
    output:
        report(
            directory(f"{SEEDBED.out}/plots"),
            patterns=[f"{{place}}/{{figure}}.{SEEDBED.formats[0]}"],
            category="Figures",
        ),
        directory(f"{SEEDBED.work}/previews"),
    log:
        f"{SEEDBED.out}/logs/plot.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    threads: SEEDBED.plot_threads
    params:
        command=SEEDBED.command("plot"),
        folder=SEEDBED.folder,
    shell:
        "{params.command} --log={log:q} --processes={threads} -- {params.folder:q}"


rule video:
    input:
        f"{SEEDBED.work}/findings.pkl",
    output:
        f"{SEEDBED.work}/videos.json",
    log:
        f"{SEEDBED.out}/logs/video.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("video"),
        folder=SEEDBED.folder,
    shell:
        "{params.command} --log={log:q} -- {params.folder:q}"


rule report:
    input:
        f"{SEEDBED.work}/findings.pkl",
        f"{SEEDBED.out}/plots",
        f"{SEEDBED.work}/previews",
        videos=SEEDBED.videos,
    output:
        f"{SEEDBED.out}/report.html",
    log:
        f"{SEEDBED.out}/logs/report.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("report"),
        folder=SEEDBED.folder,
    shell:
        "{params.command} --log={log:q} -- {params.folder:q} {input.videos:q}"
