"""What all fast algorithms share: networks on the torch policy's memory, built again whenever that has changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from seedbed.config import engines
from seedbed.runners.sb3.fast.coverage import has_covered_policy, networks_blueprint, uncovered_setting
from seedbed.runners.sb3.fast.features import Features
from seedbed.runners.sb3.fast.optimizer_state import STATE_CLASSES
from seedbed.runners.sb3.fast.watch import NetworkWatch
from seedbed.runners.sb3.model.state_critic import STATE_CRITIC_POLICIES, actor_space, critic_space
from seedbed.store import provenance

NetworksT = TypeVar("NetworksT")
# Read as the libraries are imported, so that forks need not read them again.
provenance.package_versions(engines.LIBRARIES)


class FastAlgorithm(BaseAlgorithm, Generic[NetworksT]):
    """A subclass names the torch objects that it trains, and builds its networks from them.

    While `networks` gives None, it leaves the work to SB3's own code.
    """

    # Slots are not in __dict__, so neither `save` nor a checkpoint takes them along.
    __slots__ = ("_is_left_alone", "_networks", "_watch", "actor_features", "as_built", "features")

    def _parts(self) -> list[Any]:
        """The modules, optimisers and buffer whose work the kernels do."""
        raise NotImplementedError

    def _build_networks(self) -> NetworksT:
        raise NotImplementedError

    def _setup_model(self) -> None:
        given_kwargs = self.policy_kwargs
        optimizer_class = given_kwargs.get("optimizer_class", torch.optim.Adam)
        if optimizer_class in STATE_CLASSES and has_covered_policy(self):
            self.policy_kwargs = given_kwargs | {"optimizer_class": STATE_CLASSES[optimizer_class]}
            takes_defaults = given_kwargs.get("optimizer_kwargs") is None
            if takes_defaults and optimizer_class is torch.optim.Adam and isinstance(self, OnPolicyAlgorithm):
                # SB3 picks this epsilon only where it sees torch's own Adam.
                self.policy_kwargs["optimizer_kwargs"] = {"eps": 1e-5}
        super()._setup_model()  # type: ignore[safe-super]
        self.policy_kwargs = given_kwargs  # `save` stores these, and plain SB3 must be able to load them.
        self.features = self.actor_features = Features(self.observation_space)
        if isinstance(self.policy, STATE_CRITIC_POLICIES):
            self.features = Features(critic_space(self.observation_space))
            self.actor_features = Features(actor_space(self.observation_space))
        self.as_built = networks_blueprint(self)
        self._networks: NetworksT | None = None
        self._watch: NetworkWatch | None = None
        self._is_left_alone = False

    def networks(self) -> NetworksT | None:
        """The networks, or None if the kernels do not cover the model as it is now."""
        if self._is_left_alone:
            return self._networks
        parts = [self.policy, *self._parts()]
        if self._watch is None or not self._watch.is_unchanged(parts):
            self._networks = None if uncovered_setting(self) else self._build_networks()
            self._watch = NetworkWatch(parts)
        return self._networks

    @contextmanager
    def left_alone(self) -> Iterator[None]:
        """Spares a block in which nothing changes the model, such as an evaluation, from watching for changes."""
        self.networks()
        before, self._is_left_alone = self._is_left_alone, True
        try:
            yield
        finally:
            self._is_left_alone = before

    def _record_callback(self, callback: Any) -> bool:
        """Whether the callback needs all that SB3's loop would show it. Call it after `networks`.

        Seedbed's own needs little. Once a rollout has begun with that one alone, only training changes the model.
        """
        self._is_left_alone = getattr(callback, "reads_only_outcomes", False)
        return not self._is_left_alone

    def _record_update(self, **metrics: float) -> None:
        """Logs what an update measured, under SB3's tags."""
        logger = self.logger
        logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, value in metrics.items():
            logger.record(f"train/{name}", value)
