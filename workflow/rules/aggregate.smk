rule aggregate:
    """Aggregates across seeds: scores, curves, their intervals, and a verdict on each pair of agents."""
    input:
        csvs=awaited_by(jobs.Aggregate, jobs.ExportCsv),
        scores=awaited_by(jobs.Aggregate, jobs.Evaluate),
        batches=awaited_by(jobs.Aggregate, jobs.PublishBatch),
        decisions=awaited_by(jobs.Aggregate, jobs.Decide),
        slots=awaited_by(jobs.Aggregate, jobs.PublishSlot),
        games=awaited_by(jobs.Aggregate, jobs.ExportGame),
        plan=plan_for(jobs.Aggregate),
    output:
        tables=[report(update(table), category="Tables") for table in TABLES],
        headline=update(f"{RESULTS}/tables/headline.md"),
        latex=update(f"{RESULTS}/tables/headline.tex"),
        further=[update(table) for table in SEEDBED.further_tables],
        stamp=f"{RESULTS}/.work/stamps/aggregate.json",
    log:
        f"{RESULTS}/logs/aggregate.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=script(jobs.Aggregate),
        settings=settings(jobs.Aggregate),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule resolve_config:
    """Writes the config with every default, and with each search's winner in its agent's place."""
    input:
        searches=awaited_by(jobs.ResolveConfig, jobs.Decide),
        plan=plan_for(jobs.ResolveConfig),
    output:
        update(f"{RESULTS}/config.resolved.yaml"),
    log:
        f"{RESULTS}/logs/resolve_config.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=script(jobs.ResolveConfig),
        settings=settings(jobs.ResolveConfig),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
