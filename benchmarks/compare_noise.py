"""How often `compare` raises a false alarm or finds a slowdown: python -m benchmarks.compare_noise [SEEDS]"""

import sys

from tests.runs import by_name, compared, noisy_run

CASES = {
    "30 kernels, 40 launches, 6% noise": {},
    "the same under counter collection": {"counted": True},
    "one kernel": {"kernels": 1},
    "one kernel, 4 launches": {"kernels": 1, "launches": 4},
    "one kernel, 6 launches, 40% noise": {"kernels": 1, "launches": 6, "noise": 0.4},
    "10 launches": {"launches": 10},
    "1,000 launches, each run drifts by 0.7%": {"launches": 1000, "drift": 0.007},
    "1,000 launches, each run drifts by 2%": {"launches": 1000, "drift": 0.02},
    "neighbouring launches correlated by 0.5": {"memory": 0.5},
    "neighbouring launches correlated by 0.9": {"memory": 0.9},
    "one kernel, correlated by 0.9": {"kernels": 1, "memory": 0.9},
}


def main(seeds: int) -> None:
    print("| Case | Any false alarm | Unchanged called `same` | 15% slowdown found |\n|---|--:|--:|--:|")
    for name, case in CASES.items():
        alarms = same = found = 0.0
        for seed in range(seeds):
            base = noisy_run(3 * seed, **case)
            verdicts = compared(base, noisy_run(3 * seed + 1, **case)).table["verdict"]
            alarms += verdicts.is_in(["faster", "slower"]).any()
            same += (verdicts == "same").sum() / len(verdicts)
            slowed = compared(base, noisy_run(3 * seed + 2, slowdown=0.15, **case))
            found += by_name(slowed)["k0"]["verdict"] == "slower"
        print(f"| {name} | {alarms / seeds:.1%} | {same / seeds:.1%} | {found / seeds:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
