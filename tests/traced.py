"""Small made-up thread traces, with their wave files."""

import gzip
import json
from collections import Counter

ENTRY = 0x100
# Text, source line and cycles. Each is 4 bytes long, and line n of the wave files is CODE[n - 1].
CODE = (
    ("s_mov_b32 s0, 0", "/b/k.hip:1", 4),
    ("global_load_dword v1, v[2:3], off", "/b/io.h:7 -> /b/k.hip:3", 4),
    ("v_add_f32_e32 v4, v5, v6", "/b/k.hip:4", 4),
    ("s_waitcnt vmcnt(0)", "/b/k.hip:5", 400),
    ("v_mfma_f32_16x16x16_f16 a[0:3], v1, v4, a[0:3]", "/b/k.hip:5", 4),
    ("s_barrier", "/b/k.hip:6", 8),
    ("s_cbranch_scc1 65530", "/b/k.hip:2", 4),
    ("s_endpgm", "/b/k.hip:8", 4),
)
LOAD, WAIT = ENTRY + 4, ENTRY + 12
LATE = 100  # the wave on SIMD 1 waits so much longer for its load, and the others wait for it at the barrier


def write_trace(root, code=CODE, rounds=1, iterations=10, entry=ENTRY, waited_for=2, packed=False, cut=0, dispatch=1):
    """Each round is a workgroup with a wave on each of two SIMDs. The last wave lacks its `cut` last instructions."""
    folder = root / f"ui_output_agent_1_dispatch_{dispatch}"
    folder.mkdir(parents=True)
    path = [1, *list(range(2, len(code))) * iterations, len(code)]
    totals, index, occupancy, begin = [Counter(), Counter(), Counter()], {}, [], 1000
    for number in range(rounds):
        for simd in (0, 1):
            is_last = (number, simd) == (rounds - 1, 1)
            wave = _wave(code, path[: len(path) - cut * is_last], simd, begin, waited_for)
            name = f"se0_sm{simd}_sl0_wv{number}.json"
            text = json.dumps({"wave": wave}, separators=(",", ":")).encode()
            (folder / (name + ".gz" * packed)).write_bytes(gzip.compress(text) if packed else text)
            index.setdefault(simd, {0: {}})[0][number] = [name, begin, wave["end"]]
            occupancy += [
                [time, cu, simd, 0, start, 1] for cu in (1, 2) for time, start in ((begin, 1), (wave["end"], 0))
            ]
            for _, _, stall, duration, line in wave["instructions"]:
                for total, amount in zip(totals, (1, duration, stall), strict=True):
                    total[line] += amount
        begin = wave["end"] + 100
    rows = [
        [text, 0, n, source, 1, entry + 4 * (n - 1), *(total[n] for total in totals), 0]
        for n, (text, source, _) in enumerate(code, 1)
    ]
    files = {
        "code.json": {"code": [["; gemm", 0, 0, "gemm", 1, entry, 0, 0, 0, 0], *rows]},
        "filenames.json": {"wave_filenames": {0: index}},
        "occupancy.json": {"0": occupancy, "dispatches": {"1": "gemm"}, "version": "3.0.0"},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def _wave(code, path, simd, begin, waited_for):
    time, instructions, timeline, waitcnt = begin, [], [], []
    for line in path:
        text, _, cycles = code[line - 1]
        is_wait, is_barrier = text.startswith("s_waitcnt"), text == "s_barrier"
        cycles += LATE * (is_wait if simd else is_barrier)
        stall = cycles if is_wait or is_barrier else cycles - 4
        instructions.append([time, 9 if is_wait or is_barrier else 6, stall, cycles, line])
        timeline.append([3 if is_wait or is_barrier else 4 if stall else 2, cycles])
        waitcnt += [[line, [[waited_for, 0]]]] if is_wait and waited_for else []
        time += cycles
    lists = {"instructions": instructions, "timeline": timeline, "waitcnt": waitcnt or None}
    return {"begin": begin, "end": time, "cu": 1, "simd": simd, "slot": 0, **lists}


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
