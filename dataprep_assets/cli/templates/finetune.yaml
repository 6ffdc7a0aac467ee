# A configuration for mistral-finetune. Its data is what the instruct set `chat` publishes.
data:
  instruct_data: out/instruct/chat/conversations
model_id_or_path: open-mistral-7b   # to train, download the model into a folder of this name
run_dir: runs/assistant
seq_len: 2048
batch_size: 1
max_steps: 2
