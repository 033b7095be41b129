package inlet

import (
	"math/big"
	"slices"
)

const (
	decimalBytes     = 16
	maxDecimalDigits = 38
)

var (
	decimalModulus = new(big.Int).Lsh(big.NewInt(1), 8*decimalBytes)
	powersOfTen    [maxDecimalDigits + 1]*big.Int
)

func powerOfTen(exponent int) *big.Int {
	if powersOfTen[exponent] == nil {
		powersOfTen[exponent] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
	}
	return powersOfTen[exponent]
}

func decodeDecimal(data []byte, scale int) *big.Rat {
	bigEndian := [decimalBytes]byte(data)
	slices.Reverse(bigEndian[:])
	unscaled := new(big.Int).SetBytes(bigEndian[:])
	if bigEndian[0] >= 0x80 {
		unscaled.Sub(unscaled, decimalModulus)
	}
	return new(big.Rat).SetFrac(unscaled, powerOfTen(scale))
}

// encodeDecimal gives false when the type can't hold the number exactly.
func encodeDecimal(number *big.Rat, dataType DataType) (data [decimalBytes]byte, exact bool) {
	var unscaled, remainder big.Int
	unscaled.Mul(number.Num(), powerOfTen(dataType.Scale))
	unscaled.QuoRem(&unscaled, number.Denom(), &remainder)
	if remainder.Sign() != 0 || unscaled.CmpAbs(powerOfTen(int(dataType.Size))) >= 0 {
		return data, false
	}
	if unscaled.Sign() < 0 {
		unscaled.Add(&unscaled, decimalModulus)
	}
	unscaled.FillBytes(data[:])
	slices.Reverse(data[:])
	return data, true
}
