"""Draw the README's figure: python examples/readme_figure.py docs/images/fit.png"""

import sys

import matplotlib.pyplot as plt

import glmkit as gk

sleep = gk.glm("Reaction ~ Days + (Days | Subject)", gk.dataset("sleepstudy"))
crash = gk.glm("accel ~ s(times, k=20)", gk.dataset("mcycle"), dispersion="~ ns(times, 6)")

plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "axes.titlelocation": "left"})
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")

labels = {"Days": "Day of the sleep study", "Reaction": "Reaction time (ms)"}
sleep.plot("Days", hue="Subject", labels=labels, note=False, ax=left)
left.get_legend().remove()
left.set_title("A mixed model: a line for each subject")

labels = {"times": "Time after impact (ms)", "accel": "Head acceleration (g)"}
crash.plot("times", interval="prediction", labels=labels, note=False, ax=right)
right.set_title("A smooth, with a 95% prediction band")

figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit.png", dpi=110)
