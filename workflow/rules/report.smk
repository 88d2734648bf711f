rule plot:
    """Draws the figures into plots/. Which there are depends on the runs, so only the folder of their PNGs is declared."""
    input:
        tables=rules.aggregate.output.tables,
        plan=plan_for(Plot),
    output:
        previews=report(
            directory(f"{SEEDBED.results}/.work/previews"),
            patterns=["{place}/{figure}.png"],
            category="Figures",
        ),
    log:
        f"{SEEDBED.results}/logs/plot.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    threads: min(4, os.cpu_count() or 1)
    params:
        command=command_for(Plot),
        settings=settings_for(Plot),
    shell:
        "{params.command} --log={log:q} --processes={threads} -- {params.settings:q}"


rule paper_figure:
    """Draws a figure of the config's `paper` at the size of its page, with its caption."""
    input:
        tables=rules.aggregate.output.tables,
        plan=plan_for(PaperFigureJob),
    output:
        figure=[update(f"{SEEDBED.results}/paper/{{name}}.{suffix}") for suffix in SEEDBED.paper_formats],
        caption=update(f"{SEEDBED.results}/paper/{{name}}.caption.tex"),
    log:
        f"{SEEDBED.results}/logs/{{name}}/paper_figure.log",
    wildcard_constraints:
        name=one_of(SEEDBED.paper.figures),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(PaperFigureJob),
        settings=settings_for(PaperFigureJob),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule paper_table:
    """Typesets a table of the config's `paper`."""
    input:
        tables=rules.aggregate.output.tables,
        plan=plan_for(PaperTableJob),
    output:
        update(f"{SEEDBED.results}/paper/{{name}}.tex"),
    log:
        f"{SEEDBED.results}/logs/{{name}}/paper_table.log",
    wildcard_constraints:
        name=one_of(SEEDBED.paper.tables),
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(PaperTableJob),
        settings=settings_for(PaperTableJob),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule video:
    """Records a typical episode of each agent into videos/, and lists them for the report."""
    input:
        tables=rules.aggregate.output.tables,
        plan=plan_for(RecordVideos),
    output:
        index=update(f"{SEEDBED.results}/.work/video-index.json"),
    log:
        f"{SEEDBED.results}/logs/video.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(RecordVideos),
        settings=settings_for(RecordVideos),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule report:
    """Puts the findings, tables, figures and videos on one page."""
    input:
        figures=rules.plot.output.previews,
        config=rules.resolve_config.output,
        paper=outputs_of(PaperPartJob, before=Report),
        videos=outputs_of(RecordVideos, before=Report),
        plan=plan_for(Report),
    output:
        update(f"{SEEDBED.results}/report.html"),
    log:
        f"{SEEDBED.results}/logs/report.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(Report),
        settings=settings_for(Report),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
