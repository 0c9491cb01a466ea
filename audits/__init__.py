"""One file for each table. Each has the same four names, which run_all.py uses:

CAPTION                  what the table shows, and how to read it
SHOWN                    the metrics to print; results.json holds them all
jobs(study)              the work to do
table(study, outcomes)   its rows, and the paired comparisons that verdicts rest on
"""

from audits import ablation, actuation, depth, gate, meaning, memora, stress, wording

TABLES = {
    "depth": depth,
    "gate": gate,
    "actuation": actuation,
    "wording": wording,
    "meaning": meaning,
    "stress": stress,
    "memora": memora,
    "ablation": ablation,
}
