"""A forest as a sequence of models of one tree each."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from jaxtree.estimators.base import DESCRIPTION, Estimator, of_one_fit
from jaxtree.estimators.cart import Cart
from jaxtree.outputs import as_list
from jaxtree.tree import Tree

# These are true only of the trees that a fit made together.
OF_THE_FIT = "oob_score_", "oob_decision_function_", "oob_prediction_", "_sampling"


class Members(Estimator):
    _member: ClassVar[type[Cart]]

    trees_: tuple[Tree, ...]
    seeds_: tuple[int | None, ...]  # of each tree's rows and features; None where a model file did not keep it

    @property
    def estimator(self) -> Cart:
        """The kind of model that each tree is, with its default parameters."""
        return self._member()

    @property
    def estimator_(self) -> Cart:
        self._require_fit()
        return self.estimator

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest hands on to its trees. Class weights it applies itself."""
        shared = set(self._member._get_param_names()) & set(self._get_param_names())
        return tuple(sorted(shared - {"class_weight"}))

    @property
    def estimators_(self) -> tuple[Cart, ...]:
        """Each tree as a model of its own, which shares the forest's arrays. Assign to it to drop or to add trees."""
        return self[:]

    @estimators_.setter
    def estimators_(self, members: Iterable[Cart]) -> None:
        self._require_fit()
        members = tuple(members)
        if not members:
            raise ValueError("A forest needs at least one tree.")
        trees = tuple(map(self._tree_of, members))
        seeds = tuple(one.random_state if isinstance(one.random_state, int) else None for one in members)
        state = {name: value for name, value in vars(self).items() if name not in OF_THE_FIT}
        self.__dict__ = state | {"trees_": trees, "seeds_": seeds, "n_estimators": len(trees)}

    def __len__(self) -> int:
        self._require_fit()
        return len(self.trees_)

    def __bool__(self) -> bool:
        """Or Python would ask for the length, which a forest has only once it is fitted."""
        return True

    def __iter__(self) -> Iterator[Cart]:
        return iter(self.estimators_)

    @of_one_fit
    def __getitem__(self, index: int | slice) -> Any:
        shared = {name: getattr(self, name) for name in self.estimator_params}
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._member_at(chosen, shared)
        return tuple(self._member_at(position, shared) for position in chosen)

    def _member_at(self, position: int, shared: dict[str, Any]) -> Cart:
        member = self._member(**shared | {"random_state": self.seeds_[position]})
        described = {name: value for name, value in vars(self).items() if name in DESCRIPTION}
        member.__dict__.update(described, tree_=self.trees_[position])
        return member

    def _tree_of(self, member: Cart) -> Tree:
        if not isinstance(member, self._member):
            raise TypeError(f"Each of estimators_ must be jaxtree's {self._member.__name__}, not {member!r}.")
        member._require_fit()
        self._require_same_meaning(member)
        self._require_outputs(member.n_outputs_)
        return member.tree_

    def _require_same_meaning(self, other: Estimator) -> None:
        """A tree knows columns, categories and classes only by their numbers."""
        if other.schema_ != self.schema_:
            raise ValueError("The trees of a forest must be fitted on the same columns, with the same categories.")
        own = as_list(vars(self).get("classes_"))
        theirs = as_list(vars(other).get("classes_"))
        if len(own) != len(theirs) or not all(map(np.array_equal, own, theirs)):
            raise ValueError("The trees of a forest must be fitted on the same classes.")

    def _require_outputs(self, n_outputs: int) -> None:
        if n_outputs != self.n_outputs_:
            raise ValueError(f"The forest's trees have {self.n_outputs_} outputs, and the new ones {n_outputs}.")
