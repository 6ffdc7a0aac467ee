tokenizer: {name: tokenizer.json, pad_token: "<|padding|>"}
corpora:
  crawl: {files: raw/crawl.warc, clean: {pii: true}}
  site: {files: raw/site, read_as: html}
datasets:
  pretrain: {sources: {crawl: 1, site: 1}, keep: {documents: 4}, seq_len: 511, last_sequence: pad}
