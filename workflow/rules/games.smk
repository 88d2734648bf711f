rule train_member:
    input:
        SEEDBED.needs("train_member"),
    output:
        "{job}.train_member",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("train_member")
    resources:
        **SEEDBED.resources.of("train_member"),
    params:
        command=SEEDBED.command("train_member"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule play_payoffs:
    input:
        SEEDBED.needs("play_payoffs"),
    output:
        "{job}.play_payoffs",
    log:
        "{job}.log",
    wildcard_constraints:
        job=".+/[0-9a-f]{20}",
    conda:
        SEEDBED.conda
    threads: SEEDBED.resources.threads("play_payoffs")
    resources:
        **SEEDBED.resources.of("play_payoffs"),
    params:
        command=SEEDBED.command("play_payoffs"),
    shell:
        "{params.command} --log={log:q} -- {wildcards.job:q}.json"


rule export_game:
    input:
        SEEDBED.needs("export_game"),
    output:
        SEEDBED.stamp("export_game", "game"),
    log:
        SEEDBED.log("export_game", "game"),
    wildcard_constraints:
        game="[^/]+/seed-[0-9]+",
    retries: 0
    localrule: True
    conda:
        SEEDBED.conda
    params:
        command=SEEDBED.command("export_game"),
        job=SEEDBED.job_input("export_game"),
    shell:
        "{params.command} --log={log:q} -- {params.job:q}"
