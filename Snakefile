# From raw data to results/report.html, by the installed harflow's rules. Settings: params.yaml.
#
#   snakemake --cores all                              everything
#   snakemake --cores all skeleton                     one family of models
#   snakemake --cores all --config datasets=[demo]     some data sets

from harflow.workflow import RULES


include: RULES


rule all:
    """Every result that params.yaml asks for."""
    default_target: True
    input:
        RESULTS,


# Add your own rules below. One that reads results/ or data/derived/ takes RESULTS as its input;
# add its output to the inputs of `all`, so that it runs again when the results change.
