rule train_member:
    input:
        SEEDBED.before_member,
    output:
        "{game}/round-{round}/member-{side}-{slot}.json",
    log:
        "{game}/round-{round}/member-{side}-{slot}.log",
    conda:
        SEEDBED.conda
    threads: SEEDBED.threads
    resources:
        **SEEDBED.resources(),
    params:
        command=SEEDBED.command("train_member", heavy=True),
    shell:
        "{params.command} --log={log:q} -- {output:q}"


rule play_payoffs:
    input:
        SEEDBED.before_payoffs,
    output:
        "{game}/round-{round}/payoffs-{batch}.json",
    log:
        "{game}/round-{round}/payoffs-{batch}.log",
    conda:
        SEEDBED.conda
    threads: SEEDBED.threads
    resources:
        **SEEDBED.resources(),
    params:
        command=SEEDBED.command("play_payoffs", heavy=True),
    shell:
        "{params.command} --log={log:q} -- {output:q}"


rule export_game:
    input:
        SEEDBED.whole_game,
    output:
        "{game}/exported.json",
    log:
        "{game}/export_game.log",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("export_game"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.game:q}"
