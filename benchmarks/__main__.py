"""`python -m benchmarks [NAME...]`: run benchmarks one after another, on a quiet machine."""

import subprocess
import sys

SPEED = ("nuclei_speed", "textons", "ray_scaling", "model_selection", "commands", "records")
SERVERS = ("gateway", "desk", "evaluation_page")
SCALE = ("whole_slide", "embeddings", "memory", "gigapixel")
ACCURACY = (
    *("nuclei_accuracy", "cores_accuracy", "mil_accuracy"),
    *("cohorts", "comparison", "robustness", "lesions", "unread"),
)

failed = []
for name in sys.argv[1:] or (*SPEED, *SERVERS, *SCALE, *ACCURACY):
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
