# These rules run no command. They lead from a file that a target or a user's rule asks for to the job that writes it.
rule run_file:
    input:
        SEEDBED.writers_of_run,
    output:
        update(SEEDBED.run_file),
    wildcard_constraints:
        run_file=SEEDBED.run_file_names,
    localrule: True


rule game_file:
    input:
        SEEDBED.writer_of_game,
    output:
        update(SEEDBED.game_file),
    wildcard_constraints:
        game="[^/]+/seed-[0-9]+",
        game_file=SEEDBED.game_file_names,
    localrule: True


rule resolved_config_file:
    input:
        SEEDBED.writer_of_config,
    output:
        update(SEEDBED.pattern(SEEDBED.layout.resolved_config)),
    localrule: True


rule paper_part_file:
    input:
        SEEDBED.stamp("paper_parts"),
    output:
        update(SEEDBED.paper_file),
    wildcard_constraints:
        paper_file=SEEDBED.paper_file_names,
    localrule: True
