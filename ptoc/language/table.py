"""The ops that share a signature. A row is all that `pl` needs: a name, a family and PTO ops."""

from ptoc.language import families as _family
from ptoc.language.emitter import name_intrinsics as _name_intrinsics

neg = _family.unary("tneg")
abs = _family.unary("tabs")
exp = _family.unary("texp")
log = _family.unary("tlog")
sqrt = _family.unary("tsqrt")
rsqrt = _family.unary("trsqrt")
recip = _family.unary("trecip")
relu = _family.unary("trelu")
not_ = _family.unary("tnot")
transpose = _family.unary("ttrans")

add = _family.tile_or_number("tadd", "tadds")
sub = _family.tile_or_number("tsub", "tsubs")
mul = _family.tile_or_number("tmul", "tmuls")
div = _family.tile_or_number("tdiv", "tdivs")
and_ = _family.tile_or_number("tand", "tands", bitwise=True)
or_ = _family.tile_or_number("tor", "tors", bitwise=True)
xor = _family.tile_or_number("txor", "txors", bitwise=True)
shl = _family.tile_or_number("tshl", "tshls")
shr = _family.tile_or_number("tshr", "tshrs")

eq = _family.comparison("eq")
ne = _family.comparison("ne")
lt = _family.comparison("lt")
le = _family.comparison("le")
gt = _family.comparison("gt")
ge = _family.comparison("ge")

add_relu = _family.binary("taddrelu")
partadd = _family.binary("tpartadd")
partmul = _family.binary("tpartmul")
partmax = _family.binary("tpartmax")
partmin = _family.binary("tpartmin")
addc = _family.ternary("taddc")
axpy = _family.with_number("taxpy")

sort32 = _family.indexed("tsort32")
gather = _family.indexed("tgather")
gatherb = _family.indexed("tgatherb")
scatter = _family.indexed("tscatter")

maximum = _family.extremum("tmax", "tmaxs", "trowmax", "tcolmax")
minimum = _family.extremum("tmin", "tmins", "trowmin", "tcolmin")
sum = _family.reduction("trowsum", "tcolsum")
argmax = _family.reduction("trowargmax", "tcolargmax", columns_take_tmp=True)
argmin = _family.reduction("trowargmin", "tcolargmin", columns_take_tmp=True)

expand_add = _family.broadcast("trowexpandadd", "tcolexpandadd")
expand_sub = _family.broadcast("trowexpandsub", "tcolexpandsub")
expand_mul = _family.broadcast("trowexpandmul", "tcolexpandmul")
expand_div = _family.broadcast("trowexpanddiv", "tcolexpanddiv")
expand_max = _family.broadcast("trowexpandmax", "tcolexpandmax")
expand_min = _family.broadcast("trowexpandmin", "tcolexpandmin")

_name_intrinsics(globals())
