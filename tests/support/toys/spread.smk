rule spread:
    input:
        raw=get_raw_files,
        clips=get_outputs("list_clips"),
    output:
        declare_artifact("spread"),
    log:
        "logs/spread/{job}.log",
    params:
        select_settings("power"),
    shell:
        STEP
