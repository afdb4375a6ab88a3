"""An ordinary QLoRA script, which knows nothing of this project. It prints each step's loss."""

import sys

import torch
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, Trainer, TrainingArguments

torch.manual_seed(0)
quantization = BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
)
model = AutoModelForCausalLM.from_pretrained(
    sys.argv[1], quantization_config=quantization, use_kernels=False
)
model = get_peft_model(
    prepare_model_for_kbit_training(model), LoraConfig(target_modules="all-linear", r=4)
)
rows = [{"input_ids": row, "labels": row} for row in torch.randint(1, 50, (2, 16))]
arguments = TrainingArguments(
    output_dir=sys.argv[2],
    max_steps=6,
    learning_rate=2e-3,
    logging_steps=1,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=rows)
trainer.train()
print("losses", *(entry["loss"] for entry in trainer.state.log_history if "loss" in entry))
