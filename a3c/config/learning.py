"""The settings of learning: the algorithm, its rollouts, its network and its optimizer."""

from functools import partial
from typing import Any

from a3c.config import values
from a3c.config.options import Group, setting
from a3c.config.values import boolean, choice, count, fraction, positive, real, several

MODELS = ("auto", "mlp", "tiny", "small", "pooled", "paper", "nature", "rl-a3c")

_essential = partial(setting, essential=True)
_shaping = partial(setting, shapes_network=True)


# fmt: off
class AlgorithmSettings(Group):
    title = "algorithm"

    algo: Any = _essential("a3c", values.word_or_reference, "NAME",
        "{algorithms}, or your own as module:Name", kept_by_load=True)
    gamma: float = setting(0.99, fraction, "X", "discount factor", short="-g")
    without: tuple[str, ...] = _essential((), values.words, "RULE",
        "turn off rules that a run's opening lines list; 'all' leaves the published algorithm",
        many=True, repeatable=True)


class RolloutSettings(Group):
    title = "rollouts"

    envs_per_worker: int = setting(16, count(1, 65536), "K", "envs that each worker steps")
    num_steps: int = setting(8, count(1, 10**6), "N", "rollout length, in steps of each env",
        short="-ns")
    distributed_step_size: tuple[int, ...] = setting((), several(count(1, 10**6)), "N",
        "rollout lengths, assigned to the workers in turn", short="-dss", many=True)
    clip_rewards: bool = setting(False, boolean, "BOOL",
        "clip rewards to [-1, 1] for learning; logs show the raw rewards")
    episodic_life: bool = setting(False, boolean, "BOOL",
        "treat a lost life as a terminal state for learning; the env is not reset")

    def length(self, worker: int) -> int:
        lengths = self.distributed_step_size or (self.num_steps,)
        return lengths[worker % len(lengths)]


class NetworkSettings(Group):
    title = "network"

    model: str = _shaping("auto", choice(*MODELS), "NAME",
        f"{', '.join(MODELS[1:])}; auto is the preset's, else small or mlp")
    recurrent: bool = _shaping(False, boolean, "BOOL", "add an LSTM", essential=True)
    hidden_size: int = _shaping(64, count(1, 16384), "N",
        "units in each dense layer and in the LSTM", short="-hs")
    layers: int = _shaping(2, count(0, 16), "N", "hidden layers of an MLP; 0 is a linear policy")
    layer_norm: bool = _shaping(False, boolean, "BOOL", "use LayerNorm and ReLU, not tanh, in MLPs")
    ordinal_actions: bool = _shaping(False, boolean, "BOOL",
        "let neighbouring discrete actions learn together, as suits quantities and prices")
    entity_size: int = _shaping(32, count(1, 4096), "N", "units for each entity of a set or graph")
    entity_layers: int | None = _shaping(None, count(0, 16), "N",
        "layers in which entities see each other; by default 2, or 4 with a graph")
    board_filters: int = _shaping(32, count(0, 4096), "N",
        "with several agents, features of each 4x4 patch of a board that the MLP also gets")
    encoder: Any = _shaping(None, values.text_or_object, "MODULE:CLASS",
        "your own torch module in place of --model; it is given the observation's shape")
    normalize_observations: bool = _shaping(True, boolean, "BOOL",
        "standardise observations by their running mean and std", aliases=("norm_obs",))
    min_observation_std: float = setting(1e-12, positive, "X",
        "lower bound on the std that observations are divided by")
    frame_differences: bool = _shaping(False, boolean, "BOOL",
        "give the network the newest Atari frame and the differences between stacked frames")


class OptimizerSettings(Group):
    title = "optimizer"

    lr: float = setting(1e-3, real(0, 10), "X", "learning rate", short="-l")
    ramp_steps: int | None = setting(None, count(), "N",
        "warm-up: raise the learning rate linearly from 2% over N steps of each worker")
    anneal_steps: int | None = setting(None, count(), "N",
        "lower the learning rate linearly over N steps")
    anneal_to: float = setting(0.1, fraction, "F",
        "share of the learning rate that is left after --anneal-steps")
    schedule_start: int = setting(0, count(0), "N",
        "start decays and warm-ups as if N steps were done; --load takes the model's steps")
    decay_steps: int | None = setting(None, count(), "N",
        "divide the learning rate by sqrt(1 + steps / N), and cool it down in the run's last "
        "quarter")
    optimizer: str = setting("adam", choice("adam", "rmsprop", "sgd"), "NAME",
        "Adam, RMSprop or SGD", short="-o")
    momentum: float = setting(0.9, real(0, 0.999), "X", "Adam's beta1")
    optimizer_epsilon: float = setting(1e-5, positive, "X", "Adam's or RMSprop's epsilon")
    loss_scale: float = setting(1.0, positive, "X",
        "multiply the loss, to suit an epsilon and a gradient norm that were tuned for summed "
        "losses")
    amsgrad: bool = setting(False, boolean, "BOOL", "use AMSGrad, a variant of Adam", short="-a")
    shared_optimizer: bool = setting(True, boolean, "BOOL",
        "share the optimizer's statistics among workers", short="-so")
    whiten: bool = setting(False, boolean, "BOOL",
        "precondition each layer's gradient, as Shampoo does: updates are slower, but fewer are "
        "needed")
    max_grad_norm: float | None = setting(0.5, values.optional(positive), "X",
        "clip the gradient to this norm")


class BootstrapSettings(AlgorithmSettings):
    title = "algorithms that learn values"

    adaptive_gamma: bool = setting(False, boolean, "BOOL",
        "raise the discount over the run, as the episodes' length allows; --gamma turns this off")


class ActorCriticSettings(BootstrapSettings):
    title = "actor-critic algorithms"

    gae_lambda: float = setting(0.95, fraction, "X", "lambda of GAE and V-trace", short="-t")
    entropy_coef: float = setting(0.01, real(0, 100), "X", "weight of the entropy bonus",
        short="-ec")
    annealed_entropy_coef: float = setting(0.0, real(0, 100), "X",
        "weight of a further entropy bonus, which falls with the learning rate")
    magnet_coef: float = setting(0.0, real(0, 100), "X",
        "weight of a penalty on the KL from the policy's own recent average, for self-play")
    barrier_coef: float = setting(0.0, real(0, 100), "X",
        "weight of the log barrier, a loss that keeps rare discrete actions in use")
    correlated_noise: bool = setting(False, boolean, "BOOL",
        "turn on the exploration rules: sparse-reward-phase and those that need it, "
        "correlated-noise and std-bounds")
    max_kl: float | None = setting(None, positive, "X",
        "lower the policy's learning rate while an update's KL is over this limit")
    center_rewards: bool = setting(False, boolean, "BOOL",
        "subtract the mean reward for learning, so that an offset in the rewards does not matter",
        kept_by_load=True)
    stagger_episodes: bool = setting(False, boolean, "BOOL",
        "reset each env early, once, if all episodes end at the same step")
    adaptive_lambda: bool = setting(False, boolean, "BOOL",
        "lower lambda while the critic's explained variance is low; --gae-lambda turns this off")
    long_traces: bool = setting(False, boolean, "BOOL",
        "set lambda to 1 while gamma is high and the critic fits well; --gae-lambda turns this off")
    value_coef: float = setting(0.5, real(0, 1000), "X", "weight of half the squared value error",
        short="-vc")
    predict_rewards: bool = _shaping(False, boolean, "BOOL",
        "add a head that predicts the next steps' rewards, as an auxiliary task for the encoder")
    conv_lr_scale: float = setting(1.0, positive, "X",
        "multiply the learning rate of the convolutions' weights")
    normalize_advantages: bool = setting(True, boolean, "BOOL",
        "standardise the advantages of each rollout", aliases=("normalize_advantage", "norm_adv"))
    advantage_memory: int | None = setting(None, count(), "N",
        "take the advantages' std over the last N steps; none takes each rollout's own")
    normalize_values: bool = setting(True, boolean, "BOOL",
        "learn standardised values, so that the scale of the rewards does not matter",
        kept_by_load=True)
    min_value_std: float = setting(1e-8, positive, "X",
        "lower bound on the std that returns are divided by")
    initial_std: float = setting(0.6, real(0.01, 7), "X",
        "initial std of continuous actions, where the action range is [-1, 1]")
    eval_temperature: float = setting(1.0, real(0.01, 100), "X",
        "softmax temperature of the actions that a model samples outside training")
    eval_threshold: float = setting(0.0, fraction, "F",
        "outside training, never sample an action under this share of the likeliest's probability")
    bfloat16: bool = setting(False, boolean, "BOOL",
        "train the CNN in bfloat16 if the CPU supports it; the weights stay float32")


class ReplaySettings(BootstrapSettings):
    title = "algorithms with a replay buffer"

    her: str | None = setting(None, values.her_strategy, "STRATEGY",
        "hindsight experience replay on a goal env: future, final or episode", bare="future",
        aliases=("goal_selection_strategy",))
    her_ratio: float = setting(0.8, fraction, "F", "share of samples whose goal is relabelled")
    her_idle_weight: float = setting(1.0, real(0.01, 1), "F",
        "sampling weight of the steps after which the achieved goal hardly moves; others have 1")
    replay_size: int = setting(1_000_000, count(), "N", "steps in the replay buffer, in total",
        aliases=("buffer_size",))
    save_replay: bool = setting(True, boolean, "BOOL",
        "save the replay buffer as the run goes, for --resume, --load and restarted workers")
    batch_size: int = setting(256, count(1, 10**6), "N",
        "samples in one update; in PPO it sets --minibatches")
    warmup_steps: int = setting(1000, count(0), "N", "random steps before learning starts",
        aliases=("learning_starts",))
    updates_per_step: float = setting(0.25, real(0, 1000, above=True), "X",
        "gradient steps for each environment step")
    normalize_rewards: bool = setting(False, boolean, "BOOL",
        "centre and scale the sampled rewards, so that their units do not matter",
        kept_by_load=True)
    n_step: int = setting(1, count(1, 100), "N", "length of n-step returns")
    polyak: float = setting(0.005, real(0, 1, above=True), "X",
        "target update rate: the share by which target networks move at each of their updates")
    target_period: int = setting(1, count(), "N",
        "in DQN and SAC, move the target networks only every N updates")
    epsilon: float = setting(0.0, fraction, "F", "final share of random actions",
        aliases=("exploration_final_eps", "end_e"))
    exploration_steps: int = setting(0, count(0), "N",
        "steps over which the share of random actions falls from 1 to --epsilon")
# fmt: on
