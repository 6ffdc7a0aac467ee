data: {instruct_data: out/instruct/chat/conversations}
model_id_or_path: open-mistral-7b
run_dir: runs
seq_len: 64
batch_size: 1
max_steps: 2
