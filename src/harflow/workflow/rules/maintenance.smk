localrules:
    plan,
    prune,
    reference,


rule plan:
    """Write the key of the final results, on which the main stage of dvc.yaml depends."""
    input:
        get_downloads("all"),
    params:
        key=lambda wildcards, input: SESSION.plan_target("all").name,
    shell:
        "{HARFLOW} maintenance:write_plan {params.key} data/plan.json"


rule prune:
    """Free the space of artifacts that neither params.yaml nor the published results use."""
    input:
        get_downloads("prune"),
    shell:
        "{HARFLOW} maintenance:prune_store"


rule reference:
    """Run everything, and refresh results/reference/ from it."""
    input:
        get_results("all"),
    shell:
        "{HARFLOW} maintenance:update_reference"
