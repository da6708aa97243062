from .errors import ConvergenceError as ConvergenceError
from .errors import InputError as InputError
from .infer.entropy import max_entropy as max_entropy
from .infer.failure import learn_from_failure as learn_from_failure
from .io.demos import read_demos as read_demos
from .io.demos import write_demos as write_demos
from .io.gymnasium import from_gymnasium as from_gymnasium
from .io.policies import read_policy as read_policy
from .io.policies import write_policy as write_policy
from .io.problems import read_problem as read_problem
from .io.problems import write_problem as write_problem
from .model.demos import Demos as Demos
from .model.mdp import MDP as MDP
from .model.policy import Policy as Policy
from .model.simulation import simulate as simulate
from .planning.evaluation import evaluate as evaluate
from .planning.evaluation import feature_counts as feature_counts
from .planning.evaluation import occupancy as occupancy
from .planning.optimal import Plan as Plan
from .planning.optimal import plan as plan
from .runtime import threads as threads
from .runtime import watching as watching
from .worlds.graph import random_graph as random_graph
from .worlds.grid import grid_world as grid_world
from .worlds.grid import random_grid as random_grid

__version__: str
