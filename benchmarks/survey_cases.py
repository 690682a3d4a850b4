"""The survey's statements. `xp` is the library, and survey_inputs.py makes the variables.

A line is one statement for both libraries, or strida's and NumPy's with `<>` between them. Words in
braces are alternatives. Its result is its last expression, or else `w` or `W`, which it wrote.
"""

# Any other function that is one of NumPy's ufuncs gets a case on `x`, or on `x` and `y`.
ELEMENTWISE = """
xp.{round angle nan_to_num}(x)
xp.{exp exp2 expm1 log log2 log10 log1p sqrt reciprocal sinh cosh acosh}(p)
xp.erf(x.real) <> special.erf(x.real).astype(np.sqrt(x.real[:1]).dtype)
xp.isclose(x, y)
xp.{divide floor_divide remainder fmod divmod bitwise_left_shift bitwise_right_shift}(x, p)
xp.trunc_divide(x, p) <> np.trunc(x / p).astype((x[:1] // p[:1]).dtype)
xp.pow(p, q)
p ** {2 3 0.5 -1.0}
x {+ * / // % < == & >>} 3
3 {- /} p
a + {b u u[:,None] b.T}
r * {s s[0] s[:,:1]}
w {+= *=} p
xp.add(x, y, out=w{ ,where=m})
x.{round(2) round(-1) clip(0,1) conj() conjugate()}
xp.clip(x, y, p)
xp.where(m, x, {y 0})
xp.masked_fill(x, m, 0) <> np.where(m, x.dtype.type(0), x)
xp.{allclose array_equal}(x, x)
7 in x
x.astype("{float64 float32 float16 int64 int32 bool complex64}")
p.astype("uint8")
xp.{astype cast}(a, xp.float32) <> a.astype(np.float32)
a.cast(xp.int16) <> a.astype(np.int16)
"""

REDUCTIONS = """
xp.{sum mean max min argmax argmin any all var std prod count_nonzero ptp median}(x)
a.{sum mean max min argmax argmin any all var std prod}({ 0 1})
r.{sum mean max argmax any all var prod}({0 1})
cube.{sum max}({1 (0,2)})
xp.{count_nonzero ptp median}({a r}, axis={0 1})
xp.{sum mean var any all}(a, {None 0 1}, where=M)
xp.max(a, {None 1}, where=M, initial=0)
xp.{nansum nanmean nanmax nanmin nanvar nanstd}(gaps, {None 0 1})
xp.quantile(x, {0.3 [0.1,0.5,0.9]})
xp.percentile({a r}, 30, axis={0 1})
xp.average(x, weights=p)
xp.average(a, 0, P)
xp.logsumexp(a, {None 0 1}) <> special.logsumexp(a, {None 0 1})
xp.{cov corrcoef}({a[:100] r.T x,y})
xp.{cumsum cumprod cumulative_sum cumulative_prod diff}(x)
{a r}.{cumsum cumprod}({0 1})
xp.diff({a r}, axis={0 1})
xp.{add multiply maximum fmax subtract logaddexp hypot}.{reduce accumulate}({x a a,1 r r,1})
xp.{bitwise_or bitwise_xor logical_and logical_xor}.{reduce accumulate}({x a a,1 r r,1})
xp.{divide minimum not_equal}.{reduce accumulate}(p)
xp.{add multiply maximum less}.outer(u, v)
xp.{add subtract multiply maximum minimum bitwise_or}.at(w, {i k}, y)
xp.add.at(w, k, 1)
xp.add.at(W, {j,b (J,J.T),b})
"""

INDEXING = """
x[{i k m}]
a[{j :,j J,J.T M rows :,rows j[:,None],j}]
r[{m[:n//4] k :,[2,0]}]
w[{m i}] = 1
w[i] = y
w[m] = y[m]
W[{j :,j ...}] = b
W[{rows :,rows ::2,::2 :,0}] = 1
W[...] = {u u[:,None]}
w[1:] = w[:-1]
W.fill(1)
xp.copyto(W, b{ ,where=M})
a.flat[{5:-5 ::3 i}]
xp.take(x, i)
a.take(j, {0 1})
xp.index_select(a, {0 1}, j) <> np.take(a, j, {0 1})
xp.take_along_axis(a, J, {0 1})
xp.gather(a, 1, J) <> np.take_along_axis(a, J, 1)
xp.put_along_axis(W, L, b, {0 1})
xp.scatter(a, 1, L, b) <> c = a.copy(); np.put_along_axis(c, L, b, 1); c
xp.masked_select(x, m) <> x[m]
xp.{nonzero flatnonzero argwhere where}({x M})
a.nonzero()
xp.unravel_index(i, (side, side))
xp.fill_diagonal(W, 1)
"""

ORDER = """
xp.sort({x ordered a a,0 r r,0})
xp.argsort({x ordered a a,0 r}, stable=True)
w[...] = x; w.sort()
x[x.argsort()]
xp.partition(x, n // 3)[n // 3]
xp.partition({a r}, 2)[:, 2]
xp.partition(a, 2, 0)[2]
x[xp.argpartition(x, n // 3)[n // 3]]
xp.take_along_axis({a r}, xp.argpartition({a r}, 2)[:, 2:3], 1)
xp.topk({x a}, 5)[0] <> np.sort(np.partition({x a}, -5)[..., -5:])[..., ::-1]
xp.lexsort((x, p))
xp.searchsorted(knots, x)
xp.searchsorted(ordered, {ordered u})
xp.digitize(x, knots)
xp.{unique unique_counts unique_inverse unique_all}({x k})
xp.unique_values(x).size
xp.unique(r[: n // 40], axis=0)
xp.isin(x, {y u taps})
xp.{setdiff1d intersect1d union1d}(x, y)
xp.bincount({k i k,x})
xp.histogram(x.real, {10 1000 knots 10,(0,0.01)})
xp.histogram(x.real, 100, weights=p)
"""

BUILDING = """
xp.{zeros ones}(n, dtype)
xp.full(n, 1, dtype)
xp.{zeros_like ones_like copy array ascontiguousarray asfortranarray}(a)
xp.full_like(a, 1)
xp.arange(n, dtype=dtype)
xp.linspace(0, 100, n, dtype=dtype)
xp.logspace(0, 1, n)
xp.{eye identity}(side, dtype=dtype)
xp.{tril triu}({a r})
xp.{tril_indices triu_indices}(side)
xp.diag(u)
xp.indices((side, side))
xp.mgrid[:side, :side]
xp.meshgrid(u, v)
xp.fromfunction(lambda i, j: i + j, (side, side))
{a r}.{copy() flatten() ravel() reshape(-1)}
a.contiguous() <> np.ascontiguousarray(a)
xp.{ravel(a) reshape(a,-1)}
xp.flatten(a) <> a.flatten()
xp.{concat stack hstack vstack dstack column_stack}([{x,y a,b r,s}])
xp.{concat stack}(lines)
xp.append(x, y)
xp.insert(x, {5 j}, 1)
xp.insert(a, 5, u, 1)
xp.delete(x, {5 j m slice(0,n,3)})
xp.delete(a, j, {0 1})
xp.roll({x,5 a,5,1 a,(3,4),(0,1) r,1,1})
xp.tile({x,2 u,side r,(1,2) taps,n//7})
xp.repeat({x,2 u,side x,k%3 a,2,0 r,2,0})
a.repeat(2, 1)
xp.pad({x a r}, 2, "{constant edge reflect wrap}")
a.pad(2).contiguous() <> np.pad(a, 2)
"""

PRODUCTS = """
{a@u u@a x@y square@square batch@batch r@tiny r.T@s r@tiny[0]}
xp.{matmul dot inner vecdot}(x, y)
a.dot(u)
xp.vecdot({a,b r,s})
xp.{outer kron}(u, v)
xp.kron(a[:250, :250], tiny)
xp.tensordot(a, b)
xp.cross(r[:, :3], s[:, :3])
xp.trace(a)
a.trace()
xp.einsum("{ij,ij ij,ij->i ij,ij->j ij,ij->ij ij,ji}", a, b)
xp.einsum("{ij-> ij->j}", a)
xp.einsum("ij,ij->i", r, s)
xp.interp({x ordered}, knots, u)
xp.convolve({x,taps u,v})
xp.{gradient trapezoid}({x a})
xp.trapezoid(x, ordered)
xp.polyval(taps, x)
xp.polyfit(x[: n // 10], y[: n // 10], 3)
xp.linalg.{inv det slogdet pinv matrix_rank svdvals}({square batch})
xp.linalg.solve({square,square batch,batch})
xp.linalg.lstsq(r[: n // 40], x[: n // 40])[0]
xp.linalg.matrix_power({square batch}, 3)
xp.linalg.{cholesky eigvalsh}(definite)
xp.linalg.eigh(definite)[0]
xp.linalg.svd(square)[1]
abs(xp.linalg.qr({square batch})[1])
abs(xp.linalg.{eigvals(square) eig(square)[0]}).max()
xp.linalg.norm(x, {None 1 3 xp.inf})
xp.linalg.vector_norm({a r}, axis={0 1})
xp.linalg.matrix_norm(a, ord={"fro" 1 xp.inf})
xp.linalg.{matmul(a,u) outer(u,v) vecdot(a,b) tensordot(a,b) trace(a) cross(r[:,:3],s[:,:3])}
xp.fft.{fft ifft rfft irfft hfft ihfft}({x a})
xp.fft.{fft2 ifft2 rfft2 irfft2}(a)
xp.fft.{fftn ifftn rfftn irfftn}(cube)
xp.fft.{fftshift ifftshift}(a)
xp.fft.{fftfreq rfftfreq}(n)
"""

CONVERSIONS = """
{x[:n//10] a[:side//10] r[:n//40]}.tolist()
a.tobytes()
xp.{asarray array}({floats integers nested})
xp.asarray(lines)
xp.fromiter(floats, "float64")
xp.vectorize(complex)(x[: n // 10])
xp.apply(complex, x[: n // 10]) <> np.vectorize(complex)(x[: n // 10])
xp.apply_along_axis(xp.sum, 1, a)
xp.apply_over_axes(xp.sum, cube, [0, 2])
f = BytesIO(); xp.save(f, a); f.seek(0); xp.load(f)
f = BytesIO(); xp.savez(f, a=a); f.seek(0); xp.load(f)["a"]
f = BytesIO(); xp.savez_compressed(f, a=a[: side // 20]); f.seek(0); xp.load(f)["a"]
xp.save(path, a); xp.load(path)
pickle.loads(pickle.dumps(a))
len(str(a)) > 0
"""

# Only the shapes and dtypes of these results are compared.
UNCHECKED = """
rng.{random standard_normal permutation}(n)
rng.{uniform normal lognormal exponential}(size=n)
rng.{uniform normal}(0, p)
rng.random(n, dtype=dtype)
rng.integers(0, {2 100}, n, dtype)
rng.integers(0, {2**40 i+1}, n)
rng.binomial({10 1000 k}, 0.3, n)
rng.poisson({3 100 p}, n)
rng.choice({x,n n,side,False n,n,False side,n,p=xp.full(side,1/side)})
rng.permutation({x a r})
rng.shuffle({w W})
xp.random.{rand randn random permutation}(n)
xp.random.{uniform normal randint}(0, 100, n)
xp.random.choice(x, n)
xp.random.shuffle(w)
xp.rand(n) <> rng.random(n)
xp.randn(n) <> rng.standard_normal(n)
"""

# Work that does not grow with the input, or grows with the number of tensors made
OVERHEAD = """
tiny[{1 1:3 1,2 :,None ...,::-1}]
tiny.{T mT real imag shape ndim size dtype itemsize nbytes strides flags.writeable}
tiny.{reshape(2,8) transpose(1,0) swapaxes(0,1) squeeze() diagonal() view("int64") item(3)}
tiny.{permute(1,0) flip(0) unsqueeze(0)} <> {tiny.transpose(1,0) np.flip(tiny,0) tiny[None]}
tiny.expand(2, 4, 4) <> np.broadcast_to(tiny, (2, 4, 4))
tiny.{shrink(((1,3),None)) try_reshape((2,8))} <> {tiny[1:3] tiny.reshape(2,8)}
xp.{transpose matrix_transpose squeeze flip real imag diagonal diag asarray from_dlpack}(tiny)
xp.{atleast_1d atleast_2d atleast_3d shape ndim size isscalar unstack}(tiny)
xp.linalg.{diagonal matrix_transpose}(tiny)
xp.{permute_dims(tiny,(1,0)) swapaxes(tiny,0,1) moveaxis(tiny,0,1) expand_dims(tiny,0)}
xp.{permute(tiny,(1,0)) unsqueeze(tiny,0)} <> np.{permute_dims(tiny,(1,0)) expand_dims(tiny,0)}
xp.{broadcast_to(tiny,(2,4,4)) broadcast_arrays(tiny,tiny[0]) broadcast_shapes((4,1),(3,))}
xp.{split array_split}(tiny, 2)
xp.as_strided(tiny, (2,), (8,)) <> tricks.as_strided(tiny, (2,), (8,))
xp.sliding_window_view(tiny, 2, 0) <> tricks.sliding_window_view(tiny, 2, 0)
xp.{empty(n) empty_like(tiny)}.shape
xp.{frombuffer(bytes(64)) ix_(j,j) may_share_memory(tiny,tiny)}
xp.{can_cast promote_types result_type}(xp.int8, xp.float32) is None
xp.{isdtype(xp.int8,"integral") issubdtype(xp.int8,xp.integer)}
xp.{finfo(xp.float32).bits iinfo(xp.int8).max}
{float(tiny[0,0]) len(tiny) list(tiny) tiny.tolist()}
len(xp.unstack(a))
{len(rng.spawn(2)) bool(xp.random.default_rng(0))}
"""

# Statements and dtypes in which the libraries differ by design. They are timed all the same.
DIFFERENT = [
    r"(p \*\* 2|conj(ugate)?\(\)) bool",  # NumPy gives other dtypes here than in its ufuncs
    r"pinv.* bool",  # the matrix is singular, and rounding decides what is cut off
    r"fft\.(irfft|hfft)\(.* float16",  # transforms are in float32 at least
]

# NumPy's names that read or change a setting, and compute nothing
WITHOUT_A_CASE = """
get_printoptions info printoptions set_printoptions random.seed
Tensor.base Tensor.device Tensor.to_device
"""
