"""Fit, predict, plot and run a PCA. The plots go in the output_directory given, or else in quickstart-plots/."""

import sys
from pathlib import Path

import glmkit as gk

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "quickstart-plots")
output_directory.mkdir(parents=True, exist_ok=True)


def save_figure(ax, name):
    path = output_directory / f"{name}.png"
    ax.figure.savefig(path, dpi=120, bbox_inches="tight")
    print(f"Saved {path}")


fit = gk.glm("low ~ lwt + smoke", gk.dataset("birthwt"), family="binomial")
print(fit, end="\n\n")
print("The chance of a low birth weight, by the mother's weight in pounds and whether she smoked")
print(fit.predict(lwt=[100, 150], smoke=[0, 1]).round(3), end="\n\n")

pca = gk.pca(gk.dataset("heptathlon"), "~ . - score", scale=True)
print(pca, end="\n\n")

save_figure(fit.plot("lwt", hue="smoke", bins=5), "fit")
save_figure(pca.plot_scree(), "scree")
save_figure(pca.plot_biplot(), "biplot")
