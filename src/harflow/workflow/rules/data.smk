localrules:
    download,


checkpoint download:
    """Obtain one source's files and check them. The status says why, if they are unavailable."""
    output:
        "data/store/download/{source}.json",
    log:
        "logs/download/{source}.log",
    resources:
        mem_mb=1000,
        runtime=120,
    params:
        source=lambda wildcards: serialize_source(SESSION.sources[wildcards.source]),
        strict=SESSION.params.strict,
    shell:
        "{HARFLOW} sources:download_source {params.source:q} {params.strict} > {log} 2>&1"


rule list_clips:
    """List a data set's clips, labels and subjects."""
    input:
        raw=get_raw_files,
    output:
        declare_artifact("list_clips"),
    log:
        "logs/list_clips/{job}.log",
    resources:
        mem_mb=1500,
        runtime=30,
    shell:
        STEP
