package connect

import "testing"

func FuzzSmallDecimalsAsAnyOther(f *testing.F) {
	for _, text := range []string{"", "AA==", "Yw==", "ZA==", "BNI=", "+y4=", "f///////", "gAAAAAAA", "AAAAAAAAAQ==", "BNI", "B\nNI=", "****"} {
		f.Add(text, int8(2))
	}
	f.Add("BNI=", int8(0))
	f.Add("BNI=", int8(-1))
	f.Fuzz(func(t *testing.T, text string, scale int8) {
		if got, ok := appendSmall([]byte("x"), []byte(text), int(scale)); ok {
			n, err := parseBase64(nil, []byte(text), int(scale))
			if want := n.Append([]byte("x"), int(scale)); err != nil || string(got) != string(want) {
				t.Errorf("%q at scale %d is %s; want %s, %v", text, scale, got, want, err)
			}
		}
	})
}
