dup_line_frac: 0.3
dup_n_grams:
- - 5
  - 0.2
- - 6
  - 0.2
- - 7
  - 0.2
- - 8
  - 0.2
- - 9
  - 0.2
- - 10
  - 0.2
language_score: 0.5
line_punct_thr: 0
max_avg_word_length: 15
max_non_alpha_words_ratio: 0.7
min_avg_word_length: 0
new_line_ratio: 0.15
stopwords:
- der
- die
- das
- den
top_n_grams:
- - 2
  - 0.3
- - 3
  - 0.3
- - 4
  - 0.3
