"""Run the paper's experiment and its audits, and print the tables and verdicts.

    python run_all.py --model gpt2 --quick     the main claim and a fairer rival, in minutes
    python run_all.py --model tinyllama        the paper's scale

Every table is one loop, with its own methods, users and questions:

    for each method, and each user with a stream of events     (protocol.py)
        memory = method(kit, user.goals)                       (evaf.py, baselines.py)
        outcome = probes.run(memory, user)                     (probes.py)

The first three tables and Memora are the paper's. The rest ask whether to believe them.

    depth       Does retrieval win on facts, and EVAF on goals? This is the main claim.
    gate        Is it the choice of events that works, or only that writes are few?
    actuation   Does it matter how hard a write pushes?
    memora      On public chats, does a memory let go of what is stale?
    wording     Does the winner change if the opposing events are worded otherwise?
    meaning     Does a memory hold what the user means, or only their words?
    stress      What if the user changes their mind, or has three goals?
    ablation    What does each part of our own method, consensus, buy?

Work is saved as it goes. Run the same command again, and it takes up where it stopped.
"""

import sys

from audits import TABLES, command
from audits.jobs import run_jobs
from audits.saved import Saved
from support import console


def experiment(argv: list[str] | None) -> None:
    if not (args := command.parse(argv, __doc__)).tables:
        return
    # 1. One frozen model serves every method and user. The study holds it, with the settings.
    study, facts = command.prepare(args)

    # 2. Each table (audits/NAME.py) lists its jobs. A job is the loop above for one method and a
    #    few users. All of a table's methods meet the same users, so they can be compared in pairs.
    jobs = [*TABLES[name].jobs(study) for name in args.tables]

    # 3. Run those that an earlier run has not finished. An outcome is one user's answers.
    outcomes, seconds = run_jobs(jobs, Saved(args.out / "work", facts, sys.modules[__name__]))

    # 4. A table's rows are means over users, and differences between methods, with 95% intervals.
    tables = {name: TABLES[name].table(study, outcomes[name]) for name in args.tables}

    # 5. A claim holds if its whole interval lies on the claimed side (audits/verdicts.py).
    if console.RANK == 0:  # Under torchrun, the first process alone reports.
        command.publish(args, study, facts, outcomes, tables, seconds)


def main(argv: list[str] | None = None) -> int:
    return console.run_command(lambda: experiment(argv))


if __name__ == "__main__":
    sys.exit(main())
