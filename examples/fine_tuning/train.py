"""Trains a LoRA adapter by SFT or GRPO, and merges it into a folder that `--model` serves.

Its AIMO 3 authors found no gain from either. README.md, beside this file, has the whole recipe.
"""

import argparse
import json
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from recipe_data import grpo_rows, right_answer, sft_samples
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import aimo

GROUP = 4  # completions of one problem, which GRPO compares
KL_WEIGHT = 0.04
GPU = torch.cuda.is_available()


def sft(arguments, tokenizer, shared):
    with arguments.data.open(encoding="utf-8") as lines:
        samples = [each for line in lines for each in sft_samples(json.loads(line), tokenizer)]
    fitting = [each for each in samples if len(each["input_ids"]) <= arguments.tokens]
    print(f"{len(fitting)} of {len(samples)} turns fit in {arguments.tokens} tokens.")
    config = SFTConfig(
        learning_rate=1e-4, per_device_train_batch_size=1, gradient_accumulation_steps=4,
        max_length=None, **shared,
    )  # fmt: skip
    return SFTTrainer, fitting, {"args": config}


def grpo(arguments, tokenizer, shared):
    config = GRPOConfig(
        learning_rate=1e-5, per_device_train_batch_size=GROUP, num_generations=GROUP,
        beta=KL_WEIGHT, max_completion_length=arguments.tokens, **shared,
    )  # fmt: skip
    rows = grpo_rows(aimo.read_problems(arguments.data))
    return GRPOTrainer, rows, {"args": config, "reward_funcs": right_answer}


def main():
    stages = {"sft": sft, "grpo": grpo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=stages)
    parser.add_argument("data", type=Path, help="sft: an export; grpo: problems with answers")
    parser.add_argument("--model", required=True, help="a folder, or a name on Hugging Face")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the result")
    parser.add_argument("--steps", type=int, default=-1, help="by default, one pass over the data")
    parser.add_argument("--tokens", type=int, default=8192, help="of a sample, or a completion")
    arguments = parser.parse_args()
    if arguments.out.exists() and any(arguments.out.iterdir()):
        parser.error(f"{arguments.out} is not empty.")

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    shared = {
        "output_dir": str(arguments.out), "max_steps": arguments.steps, "num_train_epochs": 1,
        "bf16": GPU, "use_cpu": not GPU, "logging_steps": 1,
        "save_strategy": "no", "report_to": "none",
    }  # fmt: skip
    kind, rows, options = stages[arguments.stage](arguments, tokenizer, shared)
    if not rows:
        parser.error(f"{arguments.data} holds nothing to train on.")
    dtype = torch.bfloat16 if GPU else torch.float32
    trainer = kind(
        model=AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype),
        processing_class=tokenizer,
        train_dataset=Dataset.from_list(rows),
        # Every linear layer of the attention and the MLP
        peft_config=LoraConfig(
            task_type="CAUSAL_LM", r=64, lora_alpha=128, target_modules="all-linear"
        ),
        **options,
    )
    trainer.train()
    trainer.model.merge_and_unload().to(torch.bfloat16).save_pretrained(arguments.out)
    tokenizer.save_pretrained(arguments.out)
    print(f"Merged. To use it: aimo solve FILE --model {arguments.out}")


if __name__ == "__main__":
    main()
