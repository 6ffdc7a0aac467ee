"""Plans a mistral-finetune run."""
