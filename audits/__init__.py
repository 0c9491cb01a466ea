"""One file for each table, and what they share. Each table's file has the same four names:

CAPTION                  what the table shows, and how to read it
SHOWN                    the metrics to print; results.json holds them all
jobs(study)              the work to do
table(study, outcomes)   its rows, and the paired comparisons that verdicts rest on
"""

from audits import ablation, actuation, depth, gate, meaning, memora, stress, wording

IN_ORDER = (depth, gate, actuation, wording, meaning, stress, memora, ablation)
TABLES = {module.__name__.rpartition(".")[2]: module for module in IN_ORDER}
