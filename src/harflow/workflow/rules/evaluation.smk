rule evaluate_fold:
    """Predict the held-out subjects. Models that train in a second do all folds in one job."""
    input:
        raw=get_raw_files,
        clips=get_outputs("list_clips"),
        features=get_planned_inputs("features"),
        trained=get_planned_inputs("trained"),
    output:
        declare_artifact("evaluate_fold"),
    log:
        "logs/evaluate_fold/{job}.log",
    resources:
        mem_mb=4000,
        runtime=120,
        gpu=count_gpus,
    shell:
        STEP


rule score:
    """Pool one model's folds on one data set, and score them."""
    input:
        clips=get_outputs("list_clips"),
        folds=get_outputs("evaluate_fold"),
    output:
        declare_artifact("score"),
    log:
        "logs/score/{job}.log",
    resources:
        mem_mb=1000,
        runtime=10,
    shell:
        STEP


rule train:
    """Train a model on every clip, for results/models/."""
    input:
        raw=get_raw_files,
        clips=get_outputs("list_clips"),
        features=get_planned_inputs("features"),
    output:
        declare_artifact("train"),
    log:
        "logs/train/{job}.log",
    resources:
        mem_mb=4000,
        runtime=120,
        gpu=count_gpus,
    shell:
        STEP
