"""Rules for envs with several agents. docs/agents.md is the manual."""

from a3c.config.opponents import opponent_shares
from a3c.experience.games.matchmaking import ANONYMOUS_SHARE
from a3c.policy.boards import KERNEL, boards, cells_of_actions
from a3c.rules.base import Rule, Setup


class AgentIndication(Rule):
    """Carried out by `policy.agents.RoleEncoder`."""

    name, setting, off = "agent-indication", "agent_indication", False
    summary = f"tells a shared policy which agent it plays, in {1 - ANONYMOUS_SHARE:.0%} of games"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and bool(run.task.agents and run.task.agents.hides_roles)


class CentralCritic(Rule):
    """Carried out by `policy.agents.CentralCritic`."""

    name, setting, off = "central-critic", "central_critic", False
    summary = "shows the critic the env's state(), as MAPPO does"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and bool(run.task.agents and run.task.agents.state_size)


class BoardConvolution(Rule):
    """Carried out by `policy.boards.BoardFeatures`."""

    name, setting, off = "board-convolution", "board_filters", 0
    summary = f"gives the MLP {{board_filters}} features of each {KERNEL}x{KERNEL} patch of a board"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and any(boards(x.observations) for x in run.task.members)


class BoardHead(Rule):
    """Carried out by `policy.boards.BoardHead`."""

    name, setting, off = "board-head", "board_head", False
    summary = "scores the cells that the actions name, with the same weights for every cell"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        takes_turns = bool(run.task.agents and run.task.agents.takes_turns)
        return super().applies(run) and takes_turns and any(map(cells_of_actions, run.task.members))


class OpponentPool(Rule):
    """Carried out by `experience.games.matchmaking`. Without it, `past` means the policy itself."""

    name = "opponent-pool"
    summary = "trains against up to {pool_size} past versions too, spread evenly over the run"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        has_past = "past" in dict(opponent_shares(run.settings["opponents"]))
        return has_past and bool(run.task.agents and run.task.agents.is_competitive)


class RandomOpenings(Rule):
    """Carried out by `experience.games.matchmaking`. The random moves are not learned from.

    Self-play narrows to a few lines of play, and the policy then misses plain threats in any other
    position. It is for board games alone: where moves are hidden or signal hidden cards, random
    ones would teach wrong beliefs.
    """

    name, setting, off = "random-openings", "random_openings", 0.0
    summary = "begins {random_openings:.0%} of the games with a random number of random moves"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and run.task.is_board_game and not run.settings["recurrent"]


class ActionThreshold(Rule):
    """Carried out by the network's `act`, as in DeepNash (Perolat et al. 2022).

    The entropy bonus keeps a little probability on every blunder. This removes it outside training,
    and leaves the proportions of the actions that a mixed strategy really uses.
    """

    name, setting, off = "action-threshold", "eval_threshold", 0.0
    summary = "outside training, drops actions under {eval_threshold:g} of the likeliest's chance"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and bool(run.task.actions.sizes)
