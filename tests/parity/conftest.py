import torch
import transformers

# The models are so small that threads would only wait for each other.
torch.set_num_threads(1)
transformers.logging.disable_progress_bar()
