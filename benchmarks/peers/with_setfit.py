"""SetFit, trained on the checked rows. It reads a job from stdin and prints each row's codes."""

import json
import sys
import tempfile
import time

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

job = json.load(sys.stdin)
model = SetFitModel.from_pretrained(job["encoder"], multi_target_strategy="one-vs-rest")
examples = Dataset.from_dict({"text": job["checked_texts"], "label": job["checked_codes"]})

start = time.process_time()
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        output_dir=folder, max_steps=job["steps"], report_to="none", save_strategy="no", seed=0
    )
    Trainer(model=model, args=settings, train_dataset=examples).train()
chosen = model.predict(job["texts"], as_numpy=True).astype(bool).tolist()
print("\n" + json.dumps({"chosen": chosen, "cpu_seconds": time.process_time() - start}))
