"""Makes node_modules with FILES files and MIB MiB in all: most files small, a few large, all like source."""

import random
import sys
from pathlib import Path

files, mib = map(int, sys.argv[1:])
dice = random.Random(1)
words = ["".join(dice.choices("etaoinshrdlucmfwyp", k=dice.randint(2, 12))) for _ in range(3000)]
lines = [" ".join(dice.choices(words, k=dice.randint(2, 9))) + ";\n" for _ in range(6000)]
text = "".join(dice.choices(lines, k=1_000_000)).encode()
weights = [min(dice.lognormvariate(0, 2), 4000) for _ in range(files)]
scale = (mib << 20) / sum(weights)
for number, weight in enumerate(weights):
    file = Path(f"node_modules/package{number // 40}/lib/part{number // 8 % 5}/file{number}.js")
    file.parent.mkdir(parents=True, exist_ok=True)
    size = int(weight * scale)
    first = dice.randrange(len(text) - size)
    file.write_bytes(text[first : first + size])
