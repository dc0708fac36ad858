"""The errors for a family name that is not known."""

import pytest

import glmkit as gk

NAMES = "gaussian binomial poisson gamma inverse_gaussian quasibinomial quasipoisson negbin ordinal multinomial"


@pytest.mark.parametrize("family", ["zzz", object()], ids=["name", "object"])
def test_unknown_family_lists_each_name_once(sample, family):
    with pytest.raises(gk.DataError) as error:
        gk.glm("y ~ x", sample, family)
    assert [str(error.value).count(f"'{name}'") for name in NAMES.split()] == [1] * 10


@pytest.mark.parametrize("family", ['binomial(link="probit")', "binomial('probit')", "binomial(link = probit)"])
def test_r_family_call_suggests_arguments(sample, family):
    with pytest.raises(gk.DataError, match='family="binomial", link="probit"'):
        gk.glm("hit ~ x", sample, family)
