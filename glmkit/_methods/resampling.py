"""Simulation and the bootstrap."""

import pandas as pd

from glmkit._methods.base import FitBase, RowFrame
from glmkit._model.options import Seed
lazy from glmkit._inference.resampling import run_bootstrap
lazy from glmkit._inference.simulation import simulate_responses


class ResamplingMethods(FitBase):
    def simulate(self, n: int = 1, seed: Seed = None) -> RowFrame:
        """Draw responses from the fitted model.

        Parameters
        ----------
        n : int, default 1
            The number of draws for each row.
        seed : int or numpy.random.Generator, optional
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            A row for each complete row, and a column for each draw. Binomial responses are proportions. It is a
            Dask DataFrame for Dask data.

        Examples
        --------
        >>> fit.simulate(3, seed=1).shape
        (189, 3)
        """
        return simulate_responses(self._get_model_with_data("simulate"), n, seed)

    def bootstrap(self, n: int = 1000, kind: str = "cases", seed: Seed = None) -> pd.DataFrame:
        """Refit the model to bootstrap resamples.

        Parameters
        ----------
        n : int, default 1000
            The number of resamples.
        kind : {"cases", "parametric"}, default "cases"
            Whether to resample observations (or whole clusters or groups), or to simulate responses from the fit, with
            new random effects. Crossed groups cannot be resampled.
        seed : int or numpy.random.Generator, optional
            The seed of the random draws.

        Returns
        -------
        pandas.DataFrame
            The coefficients, with a row for each resample. A resample that loses a level, is separated or fails to
            fit is kept, and counted in `.attrs`.

        Examples
        --------
        >>> fit.bootstrap(50, seed=1).shape
        (50, 6)
        """
        return run_bootstrap(self._get_model_with_data("bootstrap"), n, kind, seed)
