rule aggregate:
    """Aggregates across seeds: scores, curves, their intervals, and a verdict on each pair of agents."""
    input:
        csvs=outputs_of(ExportCsv, before=Aggregate),
        scores=outputs_of(Evaluate, before=Aggregate),
        batches=outputs_of(PublishBatch, before=Aggregate),
        decisions=outputs_of(Decide, before=Aggregate),
        slots=outputs_of(PublishSlot, before=Aggregate),
        games=outputs_of(ExportGame, before=Aggregate),
        plan=plan_for(Aggregate),
    output:
        tables=[report(update(table), category="Tables") for table in SEEDBED.tables],
        headline=update(f"{SEEDBED.results}/tables/headline.md"),
        latex=update(f"{SEEDBED.results}/tables/headline.tex"),
        further=[update(table) for table in SEEDBED.further_tables],
    log:
        f"{SEEDBED.results}/logs/aggregate.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(Aggregate),
        settings=settings_for(Aggregate),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"


rule resolve_config:
    """Writes the config with every default, and with each search's winner in its agent's place."""
    input:
        searches=outputs_of(Decide, before=ResolveConfig),
        plan=plan_for(ResolveConfig),
    output:
        update(f"{SEEDBED.results}/config.resolved.yaml"),
    log:
        f"{SEEDBED.results}/logs/resolve_config.log",
    priority: 1
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=command_for(ResolveConfig),
        settings=settings_for(ResolveConfig),
    shell:
        "{params.command} --log={log:q} -- {params.settings:q}"
