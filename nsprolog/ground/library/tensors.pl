% Tensor builtins. Each only names its result: the model computes it later, for a whole batch.

embed(Term, tensor(builtin(embed, [Term]))).
add(X, Y, tensor(builtin(add, [X, Y]))).
mul(X, Y, tensor(builtin(mul, [X, Y]))).
dot(X, Y, tensor(builtin(dot, [X, Y]))).
rbf(X, Y, tensor(builtin(rbf, [X, Y]))).
sigmoid(X, tensor(builtin(sigmoid, [X]))).
max(Tensors, tensor(builtin(max, Tensors))).
mean(Tensors, tensor(builtin(mean, Tensors))).
stack(Tensors, tensor(builtin(stack, Tensors))).
cat(Tensors, tensor(builtin(cat, Tensors))).
list_to_tensor(Numbers, tensor(builtin(stack, Numbers))).
one_hot(Index, Size, tensor(builtin(one_hot(Size), [Index]))).
tensor_index(X, Index, tensor(builtin(tensor_index(Index), [X]))).

% Values are unknown while grounding, so a comparison is a choice whose weight is 1 or 0.
tensor(builtin(less_than, [X, Y]))::less_than(X, Y).
