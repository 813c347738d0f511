"""Which factors of a term drop a column, so that the design has full rank."""

import itertools
from collections.abc import Collection, Sequence

from gramian._core.limits import MAX_FEATURES

#: Each factor of a product, and whether it drops its first column.
Product = frozenset[tuple[str, bool]]


def codings(
    terms: Sequence[Sequence[str]], intercept: bool, spanning: Collection[str]
) -> list[list[dict[str, bool]]]:
    """For each term its products, as its factors and whether each drops a column.

    The columns of a ``spanning`` factor add up to 1, so it spans 1 and its other columns. A term
    thus spans a product for each subset of such factors, and keeps those that no earlier one has.
    """
    spanned: set[Product] = {frozenset()} if intercept else set()
    found = []
    for term in terms:
        always = frozenset((name, False) for name in term if name not in spanning)
        choices = [((name, True), None) for name in term if name in spanning]
        subsets = (always.union(filter(None, chosen)) for chosen in itertools.product(*choices))
        new = list(itertools.islice((s for s in subsets if s not in spanned), MAX_FEATURES + 2))
        spanned.update(new)
        if len(spanned) > MAX_FEATURES + 1:
            raise ValueError(
                f"the formula makes over {MAX_FEATURES:,} features, and the limit is that"
            )
        products = map(dict, _merged(new))
        found.append([{name: own[name] for name in term if name in own} for own in products])
    return found


def _merged(products: list[Product]) -> list[Product]:
    """A product with a factor's other columns, and one without the factor, make one with all."""
    kept: dict[Product, int] = {}
    for order, product in enumerate(sorted(products, key=len)):
        while partners := [product - {f} for f in product if f[1] and product - {f} in kept]:
            del kept[partner := min(partners, key=kept.__getitem__)]
            ((name, _),) = product - partner
            product = partner | {(name, False)}
        kept[product] = order
    return list(kept)
