from .deletion.curves import faithfulness as faithfulness
from .methods.grad_cam import GradCam as GradCam
from .methods.integrated_gradients import IntegratedGradients as IntegratedGradients
from .results.faithfulness import Faithfulness as Faithfulness

__version__: str
