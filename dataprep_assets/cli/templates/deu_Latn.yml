# Thresholds for German, made up for this example in the layout of FineWeb-2's files.
language_score: 0.7
dup_line_frac: 0.3
top_n_grams: [[2, 0.2], [3, 0.18], [4, 0.16]]
dup_n_grams: [[5, 0.15], [6, 0.14], [7, 0.13], [8, 0.12], [9, 0.11], [10, 0.1]]
line_punct_thr: 0.1
new_line_ratio: 0.2
min_avg_word_length: 3
max_avg_word_length: 14
max_non_alpha_words_ratio: 0.75
stopwords: [der, die, das, den, und, ist, mit, im, ein, eine]
