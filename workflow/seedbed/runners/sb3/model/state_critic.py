"""MAPPO's policy: the actor sees a player's own observation, and the critic sees the state beside it.

Saved models name these classes by their import paths.
"""

from typing import Any

from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy, MaskableMultiInputActorCriticPolicy
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.vec_env import VecNormalize

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.teams.critic_state import OWN_KEY, STATE_KEY, space_without_state


def actor_space(space: Any) -> spaces.Dict:
    """The keys that the actor reads."""
    return spaces.Dict([(key, part) for key, part in space.items() if key != STATE_KEY])


def critic_space(space: Any) -> spaces.Dict:
    """All keys, with the state last, so that the critic's input begins with the actor's."""
    return spaces.Dict([*actor_space(space).items(), (STATE_KEY, space[STATE_KEY])])


class _StateCritic(BasePolicy):
    """Gives each network a features extractor of its own, and a first layer of that extractor's width."""

    # Set by SB3's class.
    activation_fn: Any
    mlp_extractor: MlpExtractor
    net_arch: Any
    pi_features_extractor: Any
    vf_features_extractor: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"share_features_extractor": False})

    def make_features_extractor(self) -> Any:
        # SB3 makes the actor's first.
        keys_of = critic_space if hasattr(self, "pi_features_extractor") else actor_space
        return self.features_extractor_class(keys_of(self.observation_space), **self.features_extractor_kwargs)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor, critic = (
            MlpExtractor(extractor.features_dim, self.net_arch, self.activation_fn, self.device)
            for extractor in (self.pi_features_extractor, self.vf_features_extractor)
        )
        self.mlp_extractor.value_net = critic.value_net
        self.mlp_extractor.latent_dim_vf = critic.latent_dim_vf

    def obs_to_tensor(self, observation: Any) -> Any:
        """Also takes a player's own observation alone, which is enough to act."""
        if not isinstance(observation, dict):
            observation = {OWN_KEY: observation}
        return super().obs_to_tensor(observation)


class StateCriticPolicy(_StateCritic, MultiInputActorCriticPolicy):
    """For PPO and A2C."""


class MaskableStateCriticPolicy(_StateCritic, MaskableMultiInputActorCriticPolicy):
    """For MaskablePPO."""


STATE_CRITIC_POLICIES = (StateCriticPolicy, MaskableStateCriticPolicy)
_STANDS_IN_FOR: dict[type, type] = {
    ActorCriticPolicy: StateCriticPolicy,
    MultiInputActorCriticPolicy: StateCriticPolicy,
    MaskableActorCriticPolicy: MaskableStateCriticPolicy,
    MaskableMultiInputActorCriticPolicy: MaskableStateCriticPolicy,
}


def state_critic_policy(algorithm: Any, policy: str, options: dict[str, Any], space: spaces.Space[Any]) -> type:
    """The class that takes the place of an agent's policy. Raises UserError where there is none.

    :param policy: the agent's `policy`.
    :param options: its `policy_kwargs`.
    :param space: the observations that it gets.
    """
    if not issubclass(algorithm, PPO | A2C | MaskablePPO):
        raise UserError(f"team.critic: state is for ppo, a2c and maskable_ppo, and not for {algorithm.__name__}.")
    named = algorithm.policy_aliases.get(policy)
    if named not in _STANDS_IN_FOR:
        raise UserError(
            f"team.critic: state cannot give the state to the critic of {policy}. "
            "Use SB3's MlpPolicy, or its MultiInputPolicy for images."
        )
    for option in ("features_extractor_class", "share_features_extractor"):
        if options.get(option):
            raise UserError(
                "team.critic: state builds one features extractor for the actor and another for the critic. "
                f"Remove `params.policy_kwargs.{option}`."
            )
    if not isinstance(space, spaces.Dict) or STATE_KEY not in space.spaces:
        raise UserError(
            f"team.critic: state needs the key {STATE_KEY} in the observations, but they are {space}. "
            "Remove the wrapper that drops it."
        )
    if policy == "MlpPolicy" and any(map(is_image_space, space.values())):
        raise UserError("team.critic: state sees images through a CNN. Set `policy: MultiInputPolicy`.")
    return _STANDS_IN_FOR[named]


def space_to_act_on(policy: Any) -> spaces.Space[Any]:
    """What any policy needs to see in order to act."""
    if isinstance(policy, STATE_CRITIC_POLICIES):
        return space_without_state(policy.observation_space)
    return policy.observation_space


def drop_state(statistics: Any) -> VecNormalize | None:
    """A VecNormalize for a player's own observations, from one that may have the state too. None stays None."""
    if statistics is None or STATE_KEY not in getattr(statistics.observation_space, "spaces", ()):
        return statistics
    # `copy` fails on one that was loaded, which has no env.
    own: Any = object.__new__(type(statistics))
    vars(own).update(vars(statistics))
    own.observation_space = space_without_state(statistics.observation_space)
    if statistics.norm_obs:
        moments = {key: each for key, each in statistics.obs_rms.items() if key != STATE_KEY}
        own.norm_obs = bool(moments)
        own.norm_obs_keys = list(moments) if isinstance(own.observation_space, spaces.Dict) else None
        own.obs_rms = moments.get(OWN_KEY, moments)
    return own
